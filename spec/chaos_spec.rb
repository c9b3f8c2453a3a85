# frozen_string_literal: true

require_relative "../bench/chaos/batch_history"
require_relative "../bench/chaos/job_history"
require_relative "../bench/chaos/key_history"
require_relative "../bench/chaos/timeline"

RSpec.describe "A short chaos run", :one_stack do
  def chaos(*) = spawn_child(RbConfig.ruby, File.join(Sandbox::ROOT, "bench/run.rb"), "chaos", *).tap { expect(_1.wait(300)).to be_success }.log

  it "accounts for every job, however it ends, through each kind of fault" do
    expect(chaos("--jobs", "5000", "--faults", "12")).to match(/^  lost +0$.*^  nested batches +[1-9]/m)
      .and include("crash_failover", "planned_failover", "kill_at_commit", "ThreadKilled")
  end

  it "loses none under GC stress and compaction" do
    expect(chaos("--jobs", "600", "--faults", "5", "--seed", "2", "--gc-stress")).to match(/^  lost +0$/)
  end

  describe "its accounting" do
    let(:timeline) { ChaosRun::Timeline.new }

    def history(name, starts: [0.0], finishes: 0, errors: [])
      kind = ChaosRun::KINDS.find { _1.name == name }
      deaths = errors.map { |error| ChaosRun::Death.new(id: 1, error:, pushed_at: 0.0, at: Float::INFINITY, unread: false) }
      ChaosRun::JobHistory.new(id: 1, kind:, starts:, finishes:, deaths:, retried_twice: false, timeline:)
    end

    it "finds a job that is lost, dead for another kind's reason, or repeated with no fault" do
      expect(history("Plain")).to be_lost
      expect(history("Plain", errors: ["Sidekiq::Oxide::PoisonPill"])).to be_wrongly_dead
      expect(history("Slow", errors: ["Sidekiq::Oxide::JobInterrupted"])).to be_wrongly_dead
      expect(history("Plain", starts: [0.0, 1.0], finishes: 2)).to be_unbounded
    end

    it "finds a batch that called back early, twice or never" do
      path = "bid/top/0/0"
      ran = ChaosRun::BatchTree.members(path).to_h { [_1, [1.0]] }
      right = { "start" => ran, "done" => ran, "complete" => { path => [2.0] }, "success" => { path => [3.0] }, "finish" => { path => [4.0] } }
      faults = [{}, { "done" => ran.merge("#{path}#added" => [3.5]) }, { "queued-success" => { path => [2.5, 2.6] } }, { "finish" => {} }]
      verdicts = faults.map do |fault|
        batch = ChaosRun::BatchHistory.new(path:, journal: Hash.new({}.freeze).merge(right, fault), dead: [], timeline:)
        %i[called_back_early? queued_twice? never_called_back?].select { batch.public_send(_1) }
      end
      expect(verdicts).to eq [[], [:called_back_early?], [:queued_twice?], [:never_called_back?]]
    end

    it "finds an ordered job that overtook the one ahead, or that came back after the next had started" do
      verdicts = [[[1.0], [3.0]], [[1.0], [1.5]], [[1.0, 5.0], [3.0]]].map do |starts|
        jobs = starts.each_with_index.map { |times, id| history("Ordered", starts: times).with(id:) }
        key = ChaosRun::KeyHistory.new(jobs:, ends: { 0 => [2.0], 1 => [4.0] }, timeline:)
        [key.out_of_order, key.repeated_out_of_turn].map { _1.map(&:id) }
      end
      expect(verdicts).to eq [[[], []], [[1], []], [[], [0]]]
    end

    it "lets any job be a pill after more crashes than max_recoveries" do
      verdicts = Array.new(ChaosRun::MAX_RECOVERIES + 1) do
        timeline.record(:kill, loses_writes: false) { nil }
        history("Plain", errors: ["Sidekiq::Oxide::PoisonPill"]).wrongly_dead?
      end
      expect(verdicts).to eq [true, true, true, false]
    end

    it "excuses no second start with rerun: false, and no lost batch whose block has returned, by a failover" do
      during = nil
      timeline.record(:crash_failover, loses_writes: true) { during = Time.now.to_f }
      expect(history("Once", starts: [during, during + 60])).to be_started_again
      verdicts = [{}, { "bid/top" => [during] }].map do |filled|
        journal = Hash.new({}.freeze).merge("start" => { "bid/top#plain" => [during] }, "filled" => filled)
        ChaosRun::BatchHistory.new(path: "bid/top", journal:, dead: [], timeline:).never_made?
      end
      expect(verdicts).to eq [true, false]
    end
  end
end
