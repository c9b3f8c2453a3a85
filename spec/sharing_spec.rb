# frozen_string_literal: true

RSpec.describe "Processes that serve the same queues" do
  def members(role) = own_keys.grep(/:#{role}:/).flat_map { redis.call("ZRANGE", _1, 0, -1) }.map { _1.split(":")[-3].to_i }

  # Announces jobs that are gone before anyone can fetch them, which is what losing a race looks like.
  def lose_races_until
    eventually do
      redis.call("EVAL", "redis.call('LPUSH', KEYS[1], 'taken') redis.call('LPOP', KEYS[1])", 1, "queue:default")
      yield
    end
  end

  def await_two_listeners = lose_races_until { members("listeners").size == 2 && members("standby").size == 3 }

  # The commands that Redis runs during the block, inside scripts too.
  def commands_during
    TCPSocket.open("127.0.0.1", redis.port) do |monitor|
      monitor.write("MONITOR\r\n")
      monitor.gets
      yield
      redis.call("ECHO", "the end")
      monitor.each_line.take_while { !_1.include?('"the end"') }
    end
  end

  context "when they are idle" do
    let(:lease) { 30 }
    let(:stuck_handler) { "config.death_handlers << ->(*) { note('handler') && await_gate }" }
    let!(:workers) { Array.new(5) { launch("-c", 2, lease:, setup: stuck_handler) }.each { await_boot(_1) }.to_h { [_1.pid, _1] } }

    before { await_two_listeners }

    it "leave a trickle to two of them" do
      standing_by = (1..20).map do |count|
        await_two_listeners
        pids = nil
        commands = commands_during do
          pids = members("standby")
          push("Quick", count)
          eventually { ids.size == count && jobs_in_working_sets.zero? }
        end
        named_in = ->(pattern) { pids.select { |pid| commands.grep(pattern).any? { _1.include?(":#{pid}:") } } }
        # A listener that a busy machine holds up hands its place on, which rightly ends another's standby.
        pids -= named_in.call(/"ZREM" "oxide:v1:standby:|"SET" "oxide:v1:wake:/)
        expect(pids).not_to include events("done").last["pid"]
        expect(named_in.call(/"queue:default"/)).to be_empty
        pids.size
      end
      expect(standing_by.sum).to be > 2 * standing_by.size
    end

    it "all take part in a burst, and leave no key when they stop" do
      push_many("Gated", 1..10)
      expect(await_events("start", 10).map { _1["pid"] }.tally.values).to eq [2] * 5
      open_gate
      workers.each_value { _1.signal("TERM") }.each_value(&:wait)
      expect(own_keys).to be_empty
    end

    it "all take part as jobs come one by one and keep their threads" do
      (1..10).each { |count| push("Gated", count) && await_events("start", count) }
      expect(events("start").map { _1["pid"] }.tally.values).to eq [2] * 5
    end

    context "with a short lease" do
      let(:lease) { 2 }

      def latest_lease = redis.call("ZRANGE", "oxide:v1:leases", -1, -1, "WITHSCORES").flatten.last

      # A silent listener's place lapses, and is then taken, within two of these leases.
      %w[TSTP STOP KILL].each do |signal|
        it "take a job within four leases after both listeners got #{signal}" do
          members("listeners").each { workers[_1].signal(signal) }
          push("Quick", 1)
          deadline = latest_lease + (4 * lease * 1000)
          eventually { latest_lease > deadline || ids.any? }
          expect(ids).to eq [1]
        end
      end
    end

    it "take a job while the others' threads are in death handlers" do
      # All threads but one, since fewer need not fill four of the processes.
      (1..9).each { |count| push("Failing", count, retry: 0) && await_events("handler", count) }
      push("Quick", 1)
      expect((events("handler") + await_events("done")).map { _1["pid"] }.tally.values).to eq [2] * 5
    end

    it "do not stand by for one that serves other queues too" do
      other = start_worker("-q", "default", "-q", "own")
      lose_races_until { members("listeners").include?(other.pid) }
      push("Quick", queue: "own")
      expect(await_events("done").first["pid"]).to eq other.pid
    end
  end

  it "keep strict order when they leave half of a burst to each other" do
    started = [false, true].map do |oxide|
      worker = start_worker("-c", 10, "-t", 1, "-q", "high", "-q", "low", oxide:)
      # "high" is pushed to first, since Redis serves stock's blocked threads from whichever queue got a job first.
      redis.call("EVAL", "for i, job in ipairs(ARGV) do redis.call('LPUSH', KEYS[2 - i % 2], job) end", 2, "queue:high", "queue:low",
                 *%w[high low].cycle(10).map { payload("Gated", _1, queue: _1) })
      own = eventually { events("start").select { _1["pid"] == worker.pid }.then { _1 if _1.size == 10 } }
      worker.kill
      redis.call("FLUSHALL")
      own.map { _1["id"] }
    end
    expect(started).to all eq ["high"] * 10
  end

  it "go on fetching where Redis refuses their group's script" do
    start_worker
    redis.call("ACL", "SETUSER", "default", "-zremrangebyscore")
    lose_races_until { redis.call("KEYS", "oxide:v1:listeners*").any? }
    push("Quick", 1)
    expect(await_events("done").size).to eq 1
  end

  it "needs no REDIRECT, and polls once a proxy turns out to drop Redis's announcements" do
    proxy = own(FaultProxy.new(redis.port))
    proxy.swallow_pushes = true
    start_worker(env: { "REDIS_URL" => proxy.url })
    expect(redis.call("CLIENT", "LIST").lines.grep(/flags=t /)).to match [/redir=0/]
    # The first fetch after boot needs no announcement, so only the second job is sure to show that they are lost.
    (1..2).each { |count| push("Quick", count) && await_events("done", count) }
    polls = -> { redis.command_counts.values_at("exists", "smembers") }
    before = polls.call
    queues, paused = eventually { polls.call.zip(before).map { _1 - _2 }.then { _1 if _1.last >= 5 } }
    expect(queues).to be > paused
  end
end
