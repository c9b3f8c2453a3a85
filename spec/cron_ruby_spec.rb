# frozen_string_literal: true

RSpec.describe "Cron from Ruby" do
  let(:app) { fixture("cron_app") }
  let(:polling) { "Sidekiq::Oxide.cron.poll!\n" }

  def cron(code, setup: "") = script("cron = Sidekiq::Oxide.cron\n#{code}", setup:)

  def statuses = JSON.parse(command("status", "--json").tap(&:wait).log)["cron"].to_h { [_1["name"], _1] }

  def await_ticks(seconds)
    target = Time.now.to_f + seconds
    eventually { redis.call("ZRANGE", "oxide:v1:cron:files", -1, -1, "WITHSCORES").flatten.last.to_f > target }
  end

  def due_times(queue) = queued(queue).map { _1["args"].last["scheduled_at"] }

  describe "register" do
    it "takes Enterprise's calls, beside a file, and runs each occurrence once" do
      setup = <<~RUBY
        #{app}
        Sidekiq.configure_server do
          Sidekiq::Oxide.cron do |cron|
            2.times { cron.register("* * * * * *", "Charging", queue: :ticks, retry: 1, args: "7", include_metadata: true, retry_for: 1.hour) }
            cron.register("00 6 1 1 *", "::Charging")
            cron.tz = ActiveSupport::TimeZone["Eastern Time (US & Canada)"]
            cron.register("2-59/5 * 1 1 MON-FRI&", Charging, "queue" => "low")
            cron.register("0 6 1 1 * UTC", Quick, name: :own)
            cron.register("@every 1s", Digesting, args: [Store.new("7")], tz: "Tokyo")
            cron.register("@yearly", Quick, tz: "Tokyo")
          end
        end
      RUBY
      2.times { start_worker("-q", "shop_digests", setup:, env: { "TZ" => nil }, cron_file: write("cron.yml", "filed: { cron: '@yearly', class: Quick }")) }
      expect(statuses.transform_values { _1["zone"] }).to eq("Charging" => "Europe/Berlin", "Charging-2" => "Europe/Berlin", "Charging-3" => "America/New_York",
                                                             "own" => "UTC", "Digesting" => "UTC", "Quick" => "Asia/Tokyo", "filed" => "Europe/Berlin")
      await_ticks(2)
      eventually { queued("ticks").size >= 2 }
      expect(await_events("done").first["id"]).to eq '[#<struct Store id="7">]'
      expect(queued("ticks")).to all(include("retry" => 1, "retry_for" => 3600, "tags" => ["money"], "args" => ["7", { "scheduled_at" => Float }]))
      expect(due_times("ticks")).to(satisfy { |times| times.size >= 2 && times == times.uniq })
    end

    it "stops boot on a wrong entry, with its place in the code" do
      expect(failed_boot(setup: 'Sidekiq::Oxide.cron.register("61 * * * *", Quick)')).to match(/entry "Quick" at .*app-\h+\.rb:\d+: "61 /)
      file = write("cron.yml", "Quick: { cron: '@daily' }")
      expect(failed_boot(setup: 'Sidekiq::Oxide.cron.register("@daily", Quick)', cron_file: file)).to include('two entries are named "Quick"')
      expect(cron('cron.register("@daily", Quick, args: [Time.now]) rescue $!.message')).to include("not a Time")
    end

    it "gives a job its entry's options, and names those that an Active Job cannot take" do
      setup = "#{app}[Charging, Digesting].each { Sidekiq::Oxide.cron.register('@every 1s', _1, unique_for: 60, expires_in: 60) }"
      worker = start_worker("-q", "none", setup:)
      await_ticks(3)
      eventually { queued.any? }
      expect(queued).to match [include("class" => "Charging", "expires_in" => 60)]
      expect(worker.log.lines.grep(/takes only queue/)).to match [/"Digesting": .* set expires_in and unique_for in its class/]
    end

    it "warns when it comes too late" do
      worker = start_worker(setup: 'class Late < Quick; def perform = Sidekiq::Oxide.cron.register("@daily", Quick); end')
      push("Late")
      worker.await("is registered after boot")
    end
  end

  describe "add" do
    it "stores an entry that every poller follows, through a deploy, a change and its removal" do
      add = ->(line, queue) { "cron.add(:tick, #{line.inspect}, Quick, queue: #{queue.inspect}, include_metadata: true)" }
      expect(cron("[#{add["@every 1s", "a"]}, #{add["@every 1s", "a"]}, cron.added]"))
        .to eq [true, false, { "tick" => { "cron" => "@every 1s", "class" => "Quick", "queue" => "a", "include_metadata" => true } }]
      expect(statuses["tick"]).to include("state" => "no_poller", "added" => true)

      first = start_worker(setup: polling)
      start_worker(cron_file: write("cron.yml", "filed: { cron: '@yearly', class: Quick }"))
      await_ticks(2)
      eventually { queued("a").size >= 2 }
      first.stop
      expect(due_times("a")).to(satisfy { |times| times.size >= 2 && times == times.uniq })
      cron(add["@every 2s", "b"])
      eventually { queued("b").size >= 2 }
      expect(due_times("b").drop(1).map(&:to_i)).to all(be_even)
      expect(statuses.transform_values { _1["added"] }).to eq("tick" => true, "filed" => false)

      cron("cron.disable(:tick)")
      removal = command("cron", "remove", "tick", "filed")
      expect([removal.wait.success?, removal.log]).to match [false, include("tick is removed", 'no cron entry "filed" was added')]
      redis.call("DEL", "queue:b")
      await_ticks(3)
      expect([queued("b"), statuses.keys, own_keys.grep(/cron:(added|revision|disabled|pending)/)]).to eq [[], ["filed"], []]
    end

    it "is pushed once by forked workers, beside a worker and a monitor of the last release" do
      file = write("cron.yml", "filed: { cron: '* * * * * *', class: Quick, queue: filed }")
      released = start_worker(oxide: :released, cron_file: file)
      release = Built.release
      monitor = spawn_child(RbConfig.ruby, "-I", "#{release}/lib", "#{release}/exe/sidekiq-oxide", "monitor", "--port", Ports.take.to_s, "--cron-file", file)
      monitor.await("is active")
      launch(processes: 2, setup: 'Sidekiq::Oxide.cron.register("@every 1s", Quick, queue: "own", include_metadata: true)').await("Ready, with")
      cron('cron.add("tick", "@every 1s", Quick, queue: "added", include_metadata: true)')
      eventually { %w[filed own added].all? { queued(_1).size >= 4 } }
      expect([due_times("own"), due_times("added")]).to all(satisfy { |times| times == times.uniq })
      expect([released, monitor].map(&:log).join).not_to match(/ERROR|panic/)
    end

    it "keeps running an entry while others come and go" do
      start_worker(setup: polling)
      pushed = cron(<<~RUBY)
        cron.add("steady", "@every 1s", Quick, queue: "steady")
        deadline = Time.now + 30
        until Sidekiq::Queue.new("steady").size >= 3 || Time.now > deadline
          cron.add("brief", "@every 1s", Quick, queue: "brief") && cron.remove("brief") && sleep(0.01)
        end
        Sidekiq::Queue.new("steady").size
      RUBY
      await_ticks(1)
      expect([pushed, statuses.keys]).to match [be >= 3, ["steady"]]
    end

    it "refuses a wrong entry, a taken name and whatever is past a limit" do
      start_worker(cron_file: write("cron.yml", "filed: { cron: '@yearly', class: Quick }"))
      refusals = cron(<<~RUBY)
        try = ->(*arguments) { cron.add(*arguments) rescue $!.message }
        wrong = [["a", "soon", Quick], ["a", "@yearly", "Nobody"], ["a", "@yearly", Quick, { tz: "Mars" }], ["", "@yearly", Quick], ["\\xFF", "@yearly", Quick],
                 ["a", "@yearly", Quick, { args: "x" * 5000 }], ["a", "@yearly", Quick, { name: "b" }], ["filed", "@yearly", Quick]].map { try.call(*_1) }
        1000.times { cron.add("entry \#{_1}", "@yearly", Quick) }
        [*wrong, try.call("more", "@yearly", Quick), try.call("entry 1", "@every 1s", Quick, { args: [1] })]
      RUBY
      expect(refusals).to match [/"a": "soon" is not/, /needs a queue/, /"Mars" is unknown/, /name must have/, /cannot add/, /more than 4096 bytes/,
                                 /no name or/, /own schedule has an entry of that name/, /1000 entries/, true]
      expect(await_events("done").first["id"]).to eq 1
    end

    it "gives way to a file's entry of the same name" do
      cron('cron.add("tick", "@every 1s", Quick, queue: "added")')
      worker = start_worker(cron_file: write("cron.yml", "tick: { cron: '* * * * * *', class: Quick, queue: filed }"))
      worker.await('The added cron entry "tick" is left out')
      expect(cron('cron.remove("tick")')).to be true
      eventually { queued("filed").size >= 2 }
      expect([queued("added"), statuses["tick"]["added"]]).to eq [[], false]
    end

    it "gives way also on a worker that lacks that file" do
      cron('cron.add("tick", "@yearly", Quick, queue: "added")')
      # Its runs stay pending for a while, so that the other worker sees them.
      refusing = "config.client_middleware { _1.add(Class.new { def call(*) = File.exist?('gate') ? yield : raise('not yet') }) }"
      start_worker(setup: refusing, cron_file: write("cron.yml", "tick: { cron: '* * * * * *', class: Quick, queue: filed }"))
      start_worker(setup: polling)
      await_ticks(3)
      open_gate
      eventually { queued("filed").size >= 3 }
      expect(queued("added")).to be_empty
    end

    it "shows a class that the workers lack, and runs in a monitor with its class's options and the app's zone" do
      cron(<<~RUBY, setup: "ENV.delete('TZ')\n#{app}")
        Time.use_zone("Tokyo") { cron.add("named", "* * * * * *", Charging, queue: "far") }
        cron.add("unnamed", "* * * * * *", Charging)
      RUBY
      command("monitor", "--port", Ports.take.to_s, "-r", write("poll.rb", polling)).await('"unnamed" is left out')
      expect(eventually { queued("far").first }).to include("class" => "Charging", "retry" => 0, "tags" => ["money"])
      start_worker(setup: polling)
      eventually { statuses["unnamed"]["error"]&.include?("there is no class Charging here") }
      expect(statuses["named"]["zone"]).to eq "Europe/Berlin"
    end

    it "has its class's options in a monitor that finds a run waiting" do
      cron('cron.add("charge", "@yearly", Charging, queue: "far") && cron.run("charge")', setup: app)
      command("monitor", "--port", Ports.take.to_s, "-r", write("poll.rb", polling))
      expect(eventually { queued("far").first }).to include("retry" => 0)
    end

    it "outlasts the boot of a released worker" do
      start_worker(setup: polling)
      cron('cron.add("kept", "@every 1w", Quick) && cron.disable("kept")')
      await_ticks(1)
      start_worker(oxide: :released, cron_file: write("cron.yml", "filed: { cron: '@yearly', class: Quick }"))
      expect(statuses["kept"]).to include("disabled_by" => "operator")
    end

    it "needs no Redis in an app's tests" do
      code = 'cron = Sidekiq::Oxide.cron; [cron.add("a", "@daily", Quick), cron.added.keys, cron.remove("a"), cron.remove("a")]'
      expect(script(code, setup: 'require "sidekiq/testing"', env: { "REDIS_URL" => "unix://#{dir}/none.sock" })).to eq [true, ["a"], true, false]
    end
  end
end
