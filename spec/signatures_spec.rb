# frozen_string_literal: true

require "digest"

# Drives every feature with RBS's runtime checks on, so a call or a result that contradicts sig/ fails its example.
# What the features do is for the other specs to say. UNCHECKED=1 lists the methods that no scenario calls.
RSpec.describe "The signatures", :type_check, order: :defined do
  include WebUI

  least_private_share = 0.93

  let(:app) { fixture("signatures/app") }

  # The code that runs a file of fixtures/signatures/scripts.
  def calls(name) = fixture("signatures/scripts/#{name}")

  describe "hold" do
    checked = {}

    after { |example| checked[example] = checked_methods unless example.exception }

    it "under Sidekiq::Testing" do
      open_gate
      script(calls("testing"), setup: "#{fixture("signatures/settings")}require 'sidekiq/testing'\n#{app}", env: { "REDIS_URL" => "unix://#{dir}/no-redis" })
      expect(ids("callback")).to include("outer success", "dying death")
    end

    it "for jobs with a context" do
      open_gate
      setup = fixture("signatures/contexts")
      env = { "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => "1:#{"11" * 32}" }
      script(calls("contexts"), setup:, env:)
      start_worker("-c", 1, setup: "#{setup}Sidekiq::Oxide.cron.poll!", env:)
      eventually { ids.count("shop") == 4 && ids.include?("cron") }
    end

    it "for a client and a worker" do
      open_gate
      worker = launch(setup: app + fixture("signatures/backoff"), log_args: true, metrics_port: port, stuck_after: 0.1)
      script(calls("client"), setup: app)
      await_events("over", 3)
      expect(worker.stop).to be_success
    end

    it "where features meet" do
      setup = fixture("signatures/meetings")
      script("Sidekiq.testing!(:fake); [use_twins, use_secrets] && nil", setup: "#{fixture("signatures/settings")}#{setup}")
      worker = start_worker(setup:)
      script(calls("meetings"), setup:)
      %w[waited sealed].each { await_events(_1) }
      worker.stop
      launch(enabled: false).await(/set aside/)
    end

    it "for ordered keys, snoozes and sizes by key" do
      start_web
      setup = fixture("signatures/order")
      start_worker(setup:)
      script("use_order", setup:)
      # A worker asks for the sizes again as it boots.
      start_worker(setup:)
      press(await_rows("oxide/limits", "heads", &:any?), "Skip")
    end

    it "for jobs that are removed, moved and retried by hand" do
      script(calls("removal"), setup: fixture("batches") + fixture("removal") + fixture("stand_ins/api_patches"))
    end

    it "for the command and the Web UI" do
      start_web
      push("Gated", "orphan", queue: "orphans")
      start_worker("-q", "orphans", lease: 1).tap { await_events("start") }.kill
      eventually { redis.call("ZRANGE", "oxide:v1:leases", 0, -1, "WITHSCORES").flatten.last < Time.now.to_f * 1000 }
      client = start_script(calls("command"), setup: app)
      bid, jid = await_events("filled").first.values_at("id", "jid")
      cron_file = write("cron.yml", "report: { cron: '@yearly', class: Quick }")
      start_worker("-c", 10, setup: app, metrics_port: Ports.take, sample_interval: 0.1, cron_file:)
      eventually { entries("dead").size == 2 && entries("retry").size == 2 && events("start").any? { _1["thread"] } }

      await_rows("oxide/costs", "costs", &:any?)
      tabs = %w[running failures queues batches limits costs cron].map { "oxide/#{_1}" }
      pages = ["oxide", *tabs, "oxide/batches/#{bid}", "oxide/batches/none", "oxide/running/job?jid=none"].map { visit(_1) }
      pages.flat_map { _1.css(".oxide a") }.map { _1["href"] }.grep(%r{/oxide/(recovery|running/|failures/|cron/)}).uniq { _1[/[^?]*/] }.each { visit(_1) }
      [%w[queues pause mail], %w[queues resume mail], %w[classes pause Quick], %w[classes resume Quick], %w[cron run report], %w[cron disable report]]
        .each { |path, change, name| visit("oxide/#{path}", { do: change, name: }) }
      press(press(visit("oxide/failures"), "Retry Now: Failing, RuntimeError"), "Retry Now")
      expect(messages(visit("oxide/running", { jid: }))).to match [/stop/]
      expect(web_response("oxide/queues", { do: "none" }).code).to eq "400"
      open_gate("browsed")
      finish(client)
    end

    it "for finding jobs" do
      setup = fixture("signatures/finding")
      open_gate("mended")
      script(calls("finding_in_tests"), setup:)
      start_web
      jids = [push("Reporting", 2), push("Leaking", { "a" => 1 }, retry: 0), push("Quick", 1), push("Killer", 1, queue: "idle")]
      [701, 702].each { push("OfAccount", _1) }
      2.times { push("InOrder", "a@example.com") }
      worker = start_worker(setup:)
      eventually { entries("dead").any? && entries("schedule").any? && own_keys.grep(/progress/).any? }
      script(calls("finding"), setup: app + setup, env: { "JID" => jids[1] })
      jids.each { visit("oxide/job?jid=#{_1}") }
      visit("oxide/job/cancel?jid=#{jids.last}")
      press(press(visit("oxide/find?q=Killer"), "Cancel these jobs: Killer"), "Cancel these jobs")
      open_gate
      worker.stop
    end

    it "for authorize, the audit and a dead worker's pages" do
      start_web(setup: 'Sidekiq::Oxide.authorize { |request, _| "ann" unless request.params["name"] == "refused" }')
      push("Gated", 1, rerun: false)
      start_worker(lease: 1).tap { await_events("start") }.kill
      press(await_rows("oxide", "processes") { _1.first["Status"].start_with?("Dead") }, "Holds 1 job until it is recovered")
      start_worker(lease: 1)
      visit(await_rows("oxide", "incidents") { _1.first&.fetch("Jobs")&.include?("dead") }.at("#oxide-incidents td a")["href"])
      [["morgue", { retry: 1, "key[]": "1-none" }], ["retries/all/kill", {}], ["queues/none", {}], ["queues/none/delete", { key_val: "{}" }],
       ["busy", { quiet: 1, identity: "none" }], ["oxide/classes", { do: "pause", name: "Unheard" }]].each { visit(*_1) }
      web_response("change_locale", { locale: "en" }, { **WebUI::SAME_ORIGIN, "referer" => web_url("").to_s })
      expect([rows(visit("oxide/audit"), "audit").size, web_response("oxide?name=refused").code]).to eq [6, "403"]
      script('[oxide("audit"), require("sidekiq/testing"), Oxide.pause_class("Unheard")]', setup: app)
    end

    it "for cron" do
      cron_file = write("cron.yml", <<~YAML)
        .shared: &shared { queue: default }
        plain: { <<: *shared, cron: "* * * * * *", class: Charging, retry: "2", args: "[1]" }
        active: { cron: "* * * * * *", class: Digesting, args: [{ _sc_globalid: "gid://shop/Store/1" }, { a: 1 }], symbolize_args: true, queue: default }
        by_name: { cron: "* * * * * *", class: Absent, active_job: true, queue: absent }
        words: { cron: "every day at 9:15 and 17:30", class: Quick, queue: default }
      YAML
      fugit = "$LOAD_PATH << #{File.join(Sandbox::ROOT, "spec/fixtures/fugit_stand_in").inspect}\n"
      in_ruby = fixture("signatures/cron")
      worker = launch("-q", "default", "-q", "shop_default", setup: fugit + fixture("cron_app") + in_ruby, cron_file:)
      write("sidekiq.yml", <<~YAML)
        :scheduler:
          :schedule:
            Quick: { every: [5m, { first_in: 1m }], queue: default }
            Gated: { interval: 1h, args: { a: 1 }, include_metadata: true, rails_env: development }
      YAML
      script(calls("cron"), setup: app)
      await_events("leader")
      worker.stop
      monitor = command("monitor", "-r", write("fugit.rb", fugit), "--cron-file", cron_file, "--port", port.to_s, "--move-due-jobs")
      monitor.await("is active")
      redis.call("DEL", "queue:shop_default")
      eventually { queued("shop_default").any? }
      expect(monitor.stop).to be_success
    end

    it "for forked workers, and jobs that end badly" do
      setup = fixture("signatures/endings")
      supervisor = launch("-c", 1, "-t", 1, setup:, processes: 2, max_memory: 4096, lease: 1, max_recoveries: 1)
      [push_raw("null"), push("Exiting"), push("Killer", 1), push("Killer", 2, rerun: false)]
      [2, 3].each do |strikes|
        struck = payload("Quick", "struck")
        redis.call("ZADD", "oxide:v1:strikes", (Time.now.to_i * 1000) + strikes, Digest::SHA1.hexdigest(struck))
        push_raw(struck)
      end
      redis.call("ZADD", "schedule", 0, "not JSON", 0, payload("Quick", "due"), 0, payload("Quick", "drop"))
      eventually(60) { entries("dead").size >= 7 && ids.include?("due") }
      push("Sidekiq::Oxide::RawPayload", payload("Gated", "late"), "default", "", "text")
      eventually { ids("start").include?("late") }
      expect(supervisor.signal("TTIN").signal("TSTP").stop).to be_success
    end

    it "for threads that follow the work" do
      push_many("Sized", 1..2)
      worker = start_worker("-c", 2, setup: fixture("signatures/sizing"), max_concurrency: 4)
      await_events("timeout")
      push_many("Gated", 3..5)
      push_many("Quick", 6..20, queue: "large")
      await_events("start", 4)
      eventually { ids.size == 15 && redis.call("SCARD", "processes") == 1 }
      open_gate
      expect(worker.stop).to be_success
    end

    it "for workers that are forked from a warm one, and drained", :linux do
      supervisor = launch("-c", 1, processes: 2, refork_after: 1)
      push("Quick")
      supervisor.await("forked from template", 60)
      await_events("boot", 4, 60)
      script("oxide('drain', '--wait')", setup: app)
      expect(supervisor.wait(60)).to be_success
    end

    it "beside other gems" do
      redis.call("SADD", "digests", "orphan")
      push("Quick", "limited")
      [["Annotating"], ["Failing"], %w[Quick counted], ["PushingUniqueActiveJobs"]].each do |job_class, *args|
        push(job_class, *args, traceparent: "00-#{"ab" * 16}-00f067aa0ba902b7-01", created_at: stamp(Time.now - 3600))
      end
      push("Quick", "fetched", queue: "theirs", max_runtime: 60)
      workers = [launch(setup: fixture("signatures/other_gems"), tracing: true, env: own(Collector.new).env),
                 launch("-q", "theirs", setup: "#{fixture("stand_ins")}StandIns.fetch_class")]
      await_events("throttled")
      open_gate
      eventually { (["counted", "fetched", "limited", 1] - ids).empty? && events("batch_failure").any? && events("tick").any? }
      expect(workers.each { _1.signal("TERM") }.map(&:wait)).to all(be_success)
    end

    it "for the console's calls and the doctor" do
      redis.call("HSET", "oxide:v1:costs:#{redis.call("TIME").first.to_i / 300 * 300}", "Report", "1 0 90000000 1 0 0 80000000")
      push("Quick", queue: "unserved")
      launch(oxide: false).then { eventually { redis.call("SCARD", "processes") == 1 } }
      script(calls("console"), setup: "#{app}require 'active_record'; require 'rails/generators'")
    end

    it "with a replica, and for jobs that save checkpoints" do
      open_gate
      redis.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
      start_redis("--replicaof", "127.0.0.1", redis.port)
      eventually { redis.info("replication")["slave0"]&.include?("online") }
      worker = launch(setup: fixture("signatures/replicas"))
      script("use_replicas; nil", setup: fixture("signatures/replicas"))
      [await_events("done", 5, 60), await_events("callback", 3), worker.await("the master has its own copy")]
      expect(worker.stop).to be_success
    end

    it "for debounced jobs, and batches that are cancelled, settled or in steps" do
      setup = fixture("signatures/batch_control")
      launch(setup:)
      script(calls("batch_control"), setup:)
      eventually { ids("callback").count("steps success") == 2 }
    end

    it "through an outage, over TLS" do
      pki = Certificates.new(dir)
      @redis = start_redis("--tls-port", port, "--tls-cert-file", pki.cert_file, "--tls-key-file", pki.key_file, "--tls-ca-cert-file", pki.ca_file)
      setup = <<~RUBY
        #{fixture("reliable_push")}
        config.redis = { url: "rediss://127.0.0.1:#{port}", ssl_params: { ca_file: #{pki.ca_file.inspect}, cert: #{pki.cert_file.inspect}, key: #{pki.key_file.inspect} } }
      RUBY
      push("GatedParent", 1)
      worker = launch(setup:, reliable_push: true)
      client = start_script("note('ready'); await_gate; Quick.perform_async('kept'); note('pushed'); await_sent",
                            setup: "#{setup}Sidekiq::Oxide.configure { _1.reliable_push = 'unsent' }")
      %w[start ready].each { await_events(_1) }
      redis.kill
      open_gate
      await_events("pushed", 2)
      redis.start
      finish(client)
      eventually { (%w[child kept] - ids).empty? }
      expect(worker.stop).to be_success
    end

    it "for the outbox" do
      setup = fixture("signatures/outbox")
      env = { "DATABASE_URL" => create_database(:postgresql) }
      [open_gate, open_gate("second gate"), script("use_outbox; nil", setup:, env:)]
      worker = start_worker(setup:, env:)
      [await_events("callback"), await_events("error", 2)]
      expect(worker.stop).to be_success
    end

    it "for every public method, and most private ones" do |example|
      skip "this needs every scenario to have passed" unless (self.class.examples - [example]).all? { checked.key?(_1) }

      require_relative "fixtures/signatures/declarations"
      called = checked.values.flatten.to_set
      public_methods, private_methods = Declarations.new.all_methods.partition(&:public?).map { _1.map(&:to_s) }
      unchecked = private_methods.reject { called.include?(_1) }
      puts unchecked, "#{unchecked.size} of #{private_methods.size} private methods are unchecked; #{public_methods.size} are public" if ENV["UNCHECKED"]
      expect(public_methods.reject { called.include?(_1) }).to eq []
      expect(1 - unchecked.size.fdiv(private_methods.size)).to be >= least_private_share
    end
  end

  it "fail an example when a constant, an argument, a result or a block contradicts them" do
    sig = File.join(dir, "sig").tap { FileUtils.cp_r(File.join(Sandbox::ROOT, "sig"), _1) }
    { "VERSION: String" => "VERSION: Symbol", "def recoveries: () -> Integer" => "def recoveries: () -> String",
      "def take: (Integer capsule" => "def take: (String capsule", "{ (Configuration) -> void }" => "{ (Integer) -> void }" }.each do |right, wrong|
      Dir["#{sig}/**/*.rbs"].each { File.write(_1, File.read(_1, encoding: "UTF-8").sub(right, wrong)) }
    end
    push("Asking")
    setup = "Sidekiq::Oxide.configure {}; class Asking < Quick; def perform = super(Sidekiq::Oxide.current_job.recoveries); end"
    launch(setup:, env: { "SIGNATURES" => sig }).tap { await_events("done") }.stop

    expect(type_errors).to contain_exactly(
      /VERSION: expected `::Symbol`/, /CurrentJob#recoveries: ReturnTypeError: expected `::String` but returns `0`/,
      /Native::Fetcher#take: ArgumentTypeError/, /Oxide.configure: BlockArgumentTypeError/
    )
    expect { clean_up }.to raise_error(%r{sig/ and the code disagree})
    @resources.clear # Their logs went with the sandbox.
  end
end
