# frozen_string_literal: true

RSpec.describe "Beside a worker of the last release" do
  def worker(version, *, **) = start_worker(*, lease: 1, max_recoveries: 2, oxide: version == :released ? :released : true, **)

  %i[released current].permutation.each do |crashing, recovering|
    it "a #{recovering} worker recovers and runs a #{crashing} one's jobs" do
      push_many("Gated", 1..3)
      victim = worker(crashing)
      await_events("start", 3)
      survivor = worker(recovering)
      victim.kill
      open_gate
      expect(await_events("done", 3).map { _1.values_at("id", "pid") }).to match_array [1, 2, 3].product([survivor.pid])
      survivor.stop
      expect(own_keys.grep(/working|leases/)).to be_empty
    end

    it "buries a pill that kills #{crashing} workers, whose jobs a #{recovering} one recovers" do
      jid = push("Killer", 1)
      peer = worker(recovering, "-q", "none")
      until job_errors.any? || ids("start").size > 5
        crashes = peer.log.scan("Recovered").size
        victim = launch(lease: 2, max_recoveries: 2, oxide: crashing == :released ? :released : true)
        eventually { job_errors.any? || (!victim.alive? && peer.log.scan("Recovered").size > crashes) }
      end
      expect([ids("start").size, entries("dead")]).to match [3, [include("jid" => jid, "class" => "Killer")]]
    end
  end

  it "never runs a started job with rerun: false again, after a released worker has recovered it" do
    push("Gated", 1, rerun: false)
    victim = worker(:current).tap { await_events("start") }
    recovering = worker(:released, "-q", "none")
    victim.kill
    recovering.await("Recovered 1 job")
    worker(:current)
    expect([await_job_errors, ids("start")]).to eq [["Sidekiq::Oxide::JobInterrupted"], [1]]
  end
end
