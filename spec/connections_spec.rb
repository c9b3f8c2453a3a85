# frozen_string_literal: true

RSpec.describe "The core's connections" do
  describe "while DNS hangs" do
    let(:redis) { own(SentinelGroup.new(dir)) }

    def hanging_dns
      skip "it needs LD_PRELOAD" unless RUBY_PLATFORM.include?("linux")
      File.join(dir, "dns.so").tap { system(program("cc"), "-shared", "-fPIC", "-o", _1, File.join(__dir__, "support/hanging_dns.c"), "-ldl", exception: true) }
    end

    it "keep the lease, and reconnect to the addresses that they know" do
      settings = { url: "redis://jobs", sentinels: [{ host: "sentinel.test", port: redis.sentinels.first.port }] }
      worker = start_worker(setup: "config.redis = #{settings}", lease: 2, env: { "LD_PRELOAD" => hanging_dns })
      push("Gated", 1)
      await_events("start")
      write("dns-hangs", "")
      await_leases(1)
      redis.call("CLIENT", "KILL", "TYPE", "normal")
      await_leases(1)
      push("Quick", 2)
      open_gate
      expect(await_events("done", 2).map { _1["id"] }).to contain_exactly(1, 2)
      expect(worker.log).not_to include "lost its lease"
    end
  end

  it "are pooled in the child of a process that had used them" do
    opened = script(<<~RUBY)
      opened = -> { Sidekiq.redis { _1.call("INFO", "stats") }[/total_connections_received:(\\d+)/, 1].to_i }
      use = -> { Array.new(4) { Thread.new { 25.times { Sidekiq::Oxide::JobWaiter.notify("key", "jid") } } }.each(&:join) }
      use.call
      before = opened.call
      Process.wait(fork { use.call && Process.wait(fork { use.call && exit! }) && exit! })
      opened.call - before
    RUBY
    expect([opened, redis.call("LLEN", "key")]).to match [be_between(2, 8), 300]
  end

  it "send few commands from an idle worker where Redis refuses client tracking, which still hears of everything" do
    redis.call("ACL", "SETUSER", "app", "on", "~*", ">secret", "+@all", "-client", "+client|id")
    start_worker(env: { "REDIS_URL" => redis.url.sub("//", "//app:secret@") })
    # The commands between two of the worker's looks at its clock, which are 5 s apart. At first there are over 250.
    monitor = TCPSocket.new("127.0.0.1", redis.port).tap { _1.write("MONITOR\r\n") }
    periods = monitor.each_line.lazy.grep_v(/\[\d+ lua\]/).slice_after(/"TIME"/i).drop(1)
    expect(periods.take(4).map(&:size).find { _1 < 70 }).not_to be_nil

    listing = command("jobs")
    expect([listing.wait.success?, listing.log]).to match [true, satisfy { !_1.include?("answer") }]
    script("Sidekiq::Oxide.cancel('cancelled')")
    push_raw(payload("Quick", 1, jid: "cancelled"))
    redis.call("ZADD", "schedule", 0, payload("Quick", 2))
    expect(await_events("done").map { _1["id"] }).to eq [2]
  ensure
    monitor&.close
  end
end
