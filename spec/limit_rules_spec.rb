# frozen_string_literal: true

RSpec.describe "A worker's rules" do
  include WaitListProbes

  def bytes_received = redis.info("stats")["total_net_input_bytes"].to_i

  it "cost a job nothing for their number, come back after Redis is emptied, and go with the worker" do
    process = worker(setup: '3000.times { Object.const_set(format("OneOfManyLimitedJobs%d", _1), Class.new(OneAtATime)) }')
    eventually { own_keys.grep(/:rules:/).any? }
    redis.call("FLUSHALL")
    eventually { own_keys.grep(/:rules:/).any? { redis.call("HLEN", _1) > 3000 } }
    before = bytes_received
    open_gate
    push_raw(*Array.new(200) { payload("OneOfManyLimitedJobs#{_1}", _1) })
    await_events("done", 200)
    # The names alone are 80 KB, which the classifier writes once more.
    expect([ids, most_at_once, (bytes_received - before) / 200]).to match [[*0...200], 1, be < 10_000]
    process.stop
    expect(own_keys.grep(/:rules:/)).to be_empty
  end

  it "are not looked for once the waiting and held jobs of other workers' classes are gone" do
    start_worker(lease: 1)
    fetches_with_wait_lists = lambda do
      redis.call("CONFIG", "RESETSTAT")
      done = ids.size
      push("Quick")
      await_events("done", done + 1)
      redis.info("commandstats").key?("cmdstat_hmget")
    end
    script("Sidekiq::Oxide.pause_class('Gated')")
    eventually(&fetches_with_wait_lists)
    script("Sidekiq::Oxide.resume_class('Gated')")
    eventually { !fetches_with_wait_lists.call }
  end
end
