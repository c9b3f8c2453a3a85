# frozen_string_literal: true

RSpec.describe "Cron with a wrong clock" do
  let(:each_second) { "tick: { cron: '* * * * * *', class: Quick, queue: ticks }\n" }
  let(:year) { 365 * 24 * 3600 }

  def worker(yaml = each_second, **) = start_worker("-q", "none", cron_file: write("cron.yml", yaml), **)

  # How far the entry's last occurrence is from the true time.
  def lead = JSON.parse(redis.call("HGET", "oxide:v1:cron:entries", "tick"))["last"] - Time.now.to_f

  def await_more = queued("ticks").size.then { |count| eventually { queued("ticks").size > count + 1 } }

  { "ahead" => 1, "behind" => -1 }.each do |side, sign|
    it "goes by Redis's on a lone host that is far #{side}, and is not overdue" do
      worker(env: wrong_clock(sign * year), metrics_port: port)
      await_more
      expect([lead, metrics.fetch('cron_overdue_seconds{name="tick"}')]).to all(be_within(60).of(0))
    end
  end

  context "when Redis's is far ahead" do
    let(:proxy) { own(FaultProxy.new(redis.port)).tap { _1.clock = -> { Time.now.to_i + year } } }

    it "sets back what it put in the future, once that clock is mended" do
      process = worker(env: { "REDIS_URL" => proxy.url })
      await_more
      proxy.clock = nil
      process.await('Cron entry "tick" was put in the future')
      await_more
      expect(lead).to be_within(60).of(0)
    end

    it "leaves nothing in the future for the next process: no entry, file or pending run" do
      worker("#{each_second}old: { cron: '@daily', class: Quick }", env: { "REDIS_URL" => proxy.url }).stop
      redis.call("ZADD", "oxide:v1:cron:pending", Time.now.to_i + year, "1700000000:tick")
      worker.await('Cron entry "tick" was put in the future')
      await_more
      eventually { !redis.call("ZSCORE", "oxide:v1:cron:pending", "1700000000:tick") }
      expect(redis.call("ZCOUNT", "oxide:v1:cron:files", Time.now.to_i + 60, "+inf")).to eq 0
    end
  end
end
