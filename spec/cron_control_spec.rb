# frozen_string_literal: true

RSpec.describe "An operator's control of cron" do
  let(:each_second) { "tick: { cron: '* * * * * *', class: Quick, queue: ticks, date_as_argument: true }\n" }
  let(:yearly) { "yearly: { cron: '@yearly Asia/Tokyo', class: Quick, queue: yearly }\n" }

  def worker(yaml, **) = start_worker(cron_file: write("cron-#{yaml.hash}.yml", yaml), **)

  def cron(*, succeeds: true) = command("cron", *).tap { expect(_1.wait.success?).to be(succeeds), _1.log }.log

  # The value of code that has the private API in scope.
  def control(code) = script("Sidekiq::Oxide.module_eval(#{code.inspect})")

  def statuses = JSON.parse(command("status", "--json").tap(&:wait).log)["cron"].to_h { [_1["name"], _1] }

  def await_state(name, state) = eventually { statuses[name].then { _1 if _1["state"] == state } }

  def last_tick = redis.call("ZRANGE", "oxide:v1:cron:files", -1, -1, "WITHSCORES").flatten.last.to_f

  def await_ticks(seconds) = (Time.now.to_f + seconds).then { |target| eventually { last_tick > target } }

  it "disables an entry on every poller and through a deploy, and catches nothing up when it is enabled" do
    first = worker(each_second)
    expect(cron("disable", "tick", "tick")).to match(/\Atick is disabled.*\ntick was disabled already\n\z/)
    redis.call("DEL", "queue:ticks")
    worker("#{each_second}#{yearly}", metrics_port: port)
    await_ticks(2)
    first.stop
    expect(statuses["tick"]).to include("state" => "disabled", "enabled" => false, "disabled_by" => "operator", "next_run" => nil, "overdue" => 0)
    expect([queued("ticks"), metrics.keys.grep(/cron_overdue/)]).to eq [[], ['cron_overdue_seconds{name="yearly"}']]

    enabled_at = Time.now.to_f
    expect(cron("enable", "tick", "tick")).to eq "tick is enabled\ntick was not disabled\n"
    await_ticks(2)
    eventually { queued("ticks").any? }
    # Only the seconds since then may have run, or been skipped on a busy machine.
    expect(queued("ticks").size + metrics.fetch("oxide_cron_skipped_total")).to be <= (Time.now.to_f - enabled_at).ceil
    expect(await_state("tick", "on_time")).to include("enabled" => true, "disabled_by" => nil, "last_run" => be >= enabled_at.floor)
  end

  it "holds a released poller back too, which goes on once the entry is enabled" do
    ours = worker(yearly)
    worker(each_second, oxide: :released)
    cron("disable", "tick")
    await_ticks(1)
    redis.call("DEL", "queue:ticks")
    await_ticks(3)
    expect(queued("ticks")).to be_empty

    ours.stop
    enabled_at = Time.now.to_i
    cron("enable", "tick")
    eventually { queued("ticks").any? }
    expect(await_state("tick", "on_time")["last_run"]).to be >= enabled_at
  end

  it "does not overrule the file, and refuses what it does not know" do
    worker("dormant: { cron: '@daily +02:00', class: Quick, status: disabled }\n#{yearly}")
    expect(cron("disable", "nope\e", "yearly", succeeds: false)).to include('there is no cron entry "nope\e"', "yearly is disabled")
    expect(cron("enable", "dormant", succeeds: false)).to include("stays disabled by its own status")
    expect([cron("pause", "yearly", succeeds: false), cron("run", succeeds: false)]).to match [/needs disable, enable, run or remove/, /needs at least one/]
    expect(statuses).to match("dormant" => include("state" => "disabled", "disabled_by" => "file", "zone" => "+02:00"),
                              "yearly" => include("disabled_by" => "operator", "zone" => "Asia/Tokyo"))
    cron("run", "dormant", "yearly")
    eventually { ids.size == 1 && queued("yearly").size == 1 }
  end

  it "does the same from Ruby" do
    worker("dormant: { cron: '@daily', class: Quick, status: disabled }\n#{yearly}")
    answers = script(<<~RUBY)
      cron = Sidekiq::Oxide.cron
      changed = %i[disable disable enable enable run run].map { cron.public_send(_1, :yearly) }
      [changed, (cron.run("nope") rescue $!.class), (cron.enable("dormant") rescue $!.message)]
    RUBY
    expect(answers).to match [[true, false] * 3, "KeyError", /disabled by its own status/]
    eventually { queued("yearly").size == 1 }
  end

  it "makes one run of repeated requests, with or without a poller, and then shows it" do
    worker(yearly).stop
    expect(await_state("yearly", "no_poller")).to include("last_run" => nil, "run_requests" => 0)
    expect(cron("run", *["yearly"] * 3).lines).to match [/has a run waiting. No poller is alive/, *[/waiting already.*No poller/] * 2]
    expect(statuses["yearly"]).to include("state" => "no_poller", "run_requested" => true, "last_run" => nil)

    worker(yearly, setup: "config.client_middleware { _1.add(Class.new { def call(*) = (await_gate; yield) }) }")
    expect(statuses["yearly"]).to include("run_requested" => true, "last_run" => nil)
    open_gate
    shown = await_state("yearly", "on_time")
    expect([queued("yearly").size, shown]).to match [1, include("run_requested" => false, "last_run" => Integer, "run_requests" => 1)]

    replies = control(<<~RUBY)
      first = Cron::Control.run("yearly", form: "older page", requests_seen: 0)
      sleep 0.01 while Core::Instance.current.status["cron"].first["run_requested"]
      [{ form: "older page", requests_seen: 0 }, { form: "next page", requests_seen: 2 }, {}].map do |request|
        # As if the last request had only just been made.
        entry = JSON.parse(Sidekiq.redis { _1.call("HGET", "oxide:v1:cron:entries", "yearly") }).merge("requested_at" => Time.now.to_f + 1)
        Sidekiq.redis { _1.call("HSET", "oxide:v1:cron:entries", "yearly", JSON.generate(entry)) }
        Cron::Control.run("yearly", **request)
      end.unshift(first).map(&:outcome)
    RUBY
    expect([replies, queued("yearly").size]).to eq [%w[requested already_run already_run already_run], 2]
  end

  it "shows why a push fails, and a last run only for a job that was pushed" do
    redis.call("SET", "queue:broken", "not a list")
    worker(<<~YAML, setup: <<~'RUBY')
      raising: { cron: "* * * * * *", class: Quick, queue: raising }
      dropped: { cron: "* * * * * *", class: Quick, queue: dropped }
      refused: { cron: "* * * * * *", class: Quick, queue: broken }
      stopped: { cron: "* * * * * *", class: Quick, queue: stopped }
    YAML
      config.client_middleware do |chain|
        chain.add(Class.new do
          def call(_, _, queue, _)
            raise ArgumentError, "no \xFF#{"é" * 5000}" if %w[raising dropped].include?(queue) && !gate_open?

            yield unless queue == "stopped"
          end
        end)
      end
    RUBY
    await_ticks(2)
    failing = eventually { statuses.then { |all| all if all.values.map { _1["state"] } == %w[failing failing failing on_time] } }
    expect(failing.values.map { _1["last_run"] }).to all(be_nil)
    expect(failing["raising"]["error"]).to start_with("ArgumentError: no \uFFFDé").and have_attributes(bytesize: be <= 500)
    expect(failing["refused"]["error"]).to include("WRONGTYPE")

    expect(cron("disable", "dropped")).to match(/Runs dropped before they were pushed: \d+/)
    open_gate
    expect(await_state("raising", "on_time")).to include("error" => nil, "last_run" => Integer)
    expect([statuses["dropped"], queued("dropped")]).to match [include("state" => "disabled", "error" => nil, "last_run" => nil), []]
  end

  it "tells a requested run and an overdue entry from one that is on time" do
    now = Time.now.to_i
    timing = JSON.generate(cron: "@yearly", zone: "UTC", enabled: true)
    { "asked" => now, "late" => 1_700_000_000, "fine" => now }.each do |name, last|
      redis.call("HSET", "oxide:v1:cron:entries", name, JSON.generate(timing:, class: "Quick", file: "abc", last:))
    end
    redis.call("ZADD", "oxide:v1:cron:files", now, "abc")
    redis.call("SET", "oxide:v1:cron:polled", 0)
    states = control('Cron::Control.run("asked") && Core::Instance.current.status["cron"].map { _1["state"] }')
    expect(states).to eq %w[run_requested on_time overdue]
  end
end
