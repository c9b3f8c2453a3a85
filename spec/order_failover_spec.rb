# frozen_string_literal: true

RSpec.describe "An ordered key in a failover" do
  let(:setup) { <<~RUBY }
    #{fixture("ordered_jobs")}
    # Its key is found only on its own thread, and only once the gate is open.
    class Shy < ScriptedJob
      sidekiq_limit concurrency: 1, ordered: true, key: lambda { |id, key|
        raise if Thread.current.name.include?("classifier")

        note("keying", id)
        await_gate
        key
      }
    end
  RUBY

  it "lets no job whose fetch was lost overtake one that the new master still has queued" do
    first, second = [1, 2].map { payload("Shy", _1, "a") }
    push_raw(second)
    start_worker(setup:)
    await_events("keying")
    fail_over_to_paused_queue(first, second)
    open_gate
    eventually { queued_ids.size == 3 || own_keys.grep(/heads/).any? }
    expect(queued_ids).to eq [1, 2, 2]
  end

  def fail_over_to_paused_queue(*jobs)
    redis.call("EVAL", <<~LUA, 0, *jobs)
      redis.call('FLUSHALL')
      redis.call('SADD', 'paused', 'default')
      redis.call('LPUSH', 'queue:default', unpack(ARGV))
    LUA
    redis.call("CLIENT", "KILL", "TYPE", "normal")
  end
end
