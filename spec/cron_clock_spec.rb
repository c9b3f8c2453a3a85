# frozen_string_literal: true

RSpec.describe "Cron on a host with a wrong clock" do
  let(:each_second) { "tick: { cron: '* * * * * *', class: Quick, queue: ticks }\n" }
  let(:year) { 365 * 24 * 3600 }

  # The host's clock is off by the seconds in a file of that name.
  def worker(host, skew, yaml = each_second)
    set_clock(host, skew)
    start_worker("-q", "none", cron_file: write("#{host}.yml", yaml), setup: <<~RUBY)
      Time.singleton_class.prepend(Module.new { def now(**) = caller_locations(1, 1).first.path.include?("/oxide/") ? super + File.read("#{host}").to_i : super })
    RUBY
  end

  def set_clock(host, skew) = File.rename(write("clock.new", skew.to_s), File.join(dir, host))

  # How far the entry's last occurrence is from the true time.
  def lead(name = "tick") = JSON.parse(redis.call("HGET", "oxide:v1:cron:entries", name))["last"] - Time.now.to_f

  def await_more(queue = "ticks") = queued(queue).size.then { |count| eventually { queued(queue).size > count + 1 } }

  { "ahead of" => 1, "behind" => -1 }.each do |side, sign|
    it "goes by the fleet's time when it is far #{side} it, and says so" do
      worker("right", 0)
      wrong = worker("wrong", sign * year, "#{each_second}own: { cron: '* * * * * *', class: Quick, queue: own }")
      wrong.await("s #{side} Redis's, so cron goes by the fleet's time")
      await_more("own")
      expect([lead, lead("own")]).to all(be_within(60).of(0))
    end

    it "is not held up by its own clock jumping #{side} the true time" do
      process = worker("only", 0)
      set_clock("only", sign * 3600)
      process.await("goes by the fleet's time")
      await_more
      expect(lead).to be_within(60).of(0)
      set_clock("only", 0)
      process.await("agrees with Redis's again")
    end
  end

  it "sets back what it put in the future while it ran alone, once its clock is mended" do
    process = worker("only", year)
    process.await("cron goes by the host's")
    await_more
    set_clock("only", 0)
    process.await('Cron entry "tick" was put in the future')
    await_more
    expect(lead).to be_within(60).of(0)
  end

  it "leaves nothing in the future for the next process: no entry, file or pending run" do
    worker("wrong", year, "#{each_second}old: { cron: '@daily', class: Quick }").stop
    redis.call("ZADD", "oxide:v1:cron:pending", Time.now.to_i + year, "1700000000:tick")
    worker("right", 0).await('Cron entry "tick" was put in the future')
    await_more
    eventually { !redis.call("ZSCORE", "oxide:v1:cron:pending", "1700000000:tick") }
    expect(redis.call("ZCOUNT", "oxide:v1:cron:files", Time.now.to_i + 60, "+inf")).to eq 0
  end

  it "goes by Redis's clock when it starts alone, behind the fleet's last tick" do
    worker("right", 0).stop
    redis.call("DEL", "oxide:v1:cron:clock")
    worker("wrong", -year)
    await_more
    expect(lead).to be_within(60).of(0)
  end

  it "shares one clock with another host when neither agrees with Redis" do
    worker("first", 3600)
    worker("second", 7200).await("goes by the fleet's time")
    await_more
    expect(lead).to be_within(60).of(3600)
  end

  it "is not held to a choice of clock that Redis's own jump has left in place" do
    redis.call("SET", "oxide:v1:cron:clock", "0 ", "EX", 3600)
    worker("only", 3600).await("cron goes by the host's")
    expect(lead).to be_within(60).of(3600)
  end
end
