# frozen_string_literal: true

RSpec.describe "Cron and the app" do
  let(:app) { "require #{File.join(Sandbox::ROOT, "spec/fixtures/cron_app").inspect}" }
  let(:nightly) { "nightly: { cron: '0 3 * * *', class: Quick, queue: default }\n" }
  let(:record) { { "_sc_globalid" => "gid://shop/Store/7" } }

  def file(yaml) = write("cron-#{yaml.hash}.yml", yaml)

  def worker(yaml, *, setup: app, env: { "TZ" => nil }) = start_worker(*, cron_file: file(yaml), setup:, env:)

  def monitor(yaml, zone: "UTC")
    command("monitor", "--port", Ports.take.to_s, "--cron-file", file(yaml), env: { "TZ" => zone }).tap { _1.await("is active") }
  end

  def each_second(entries) = JSON.generate(entries.transform_values { { cron: "* * * * * *", **_1 } })

  def timings = redis.call("HGETALL", "oxide:v1:cron:entries").to_h.transform_values { JSON.parse(JSON.parse(_1)["timing"]) }

  def zones = timings.transform_values { _1["zone"] }

  def warnings(process) = process.log.lines.grep(/WARN.*sidekiq-oxide: (Cron|TZ)/).map { _1[/sidekiq-oxide: \K.*/] }

  describe "an Active Job" do
    it "keeps its queue, and boot names the one that sidekiq-cron would use" do
      entries = { same: { class: "Digesting", queue: "mail" }, own: { class: "Digesting" },
                  prefixed: { class: "Digesting", queue: "post", queue_name_prefix: "eu" },
                  far: { class: "FarMail", active_job: true, queue: "far" } }
      process = worker(each_second(entries), "-q", "none")
      eventually { redis.call("SMEMBERS", "queues").size == 4 }
      expect(redis.call("SMEMBERS", "queues")).to match_array %w[shop_mail shop_digests eu_post far]
      expect(warnings(process).grep(/would use/).map { _1.scan(/"(\w+)"/).flatten })
        .to eq [%w[own shop_digests shop_shop_digests], %w[prefixed eu_post shop_post], %w[far far shop_far]]
    end

    it "gets the records that its arguments name, from a worker and from a monitor alike" do
      yaml = each_second(digest: { class: "Digesting", queue: "mail", symbolize_args: true, args: [record, { stores: [record] }] })
      worker(yaml, "-q", "none").tap { eventually { queued("shop_mail").any? } }.stop
      from_worker = queued("shop_mail").size
      monitor(yaml).tap { eventually { queued("shop_mail").size > from_worker } }.stop
      jobs = queued("shop_mail")
      expect(jobs).to all(include("retry" => 2, "wrapped" => "Digesting"))
      start_worker("-q", "shop_mail", setup: app)
      expect(await_events("done", jobs.size).map { _1["id"] }).to all(match(/\A\[(#<struct Store id="7">), {:?stores(: |=>)\[\1\]}\]\z/))
    end
  end

  it "warns of a class that it cannot find, and of a record for a plain job" do
    entries = { typo: { class: "Qiuck", queue: "far" }, plain: { class: "Quick", args: [record] }, off: { class: "Gone", status: "disabled" } }
    expect(warnings(worker(each_second(entries)))).to match [/"typo": there is no class Qiuck here/, /"plain": only an Active Job can take a record/]
  end

  describe "natural language" do
    let(:fugit) { stand_in_folder("fugit", "fugit_stand_in") }

    def phrases(*texts) = JSON.generate(texts.map { { name: _1, cron: _1, class: "Quick" } })

    it "is read by the app's Fugit, with a warning for the times that it drops" do
      process = worker(phrases("every weekday at five in Asia/Tokyo", "every day at 9:15 and 17:30"), setup: fugit)
      expect(timings.values.map { _1["cron"] }).to contain_exactly("0 5 * * 1,2,3,4,5 Asia/Tokyo", "15 9 * * *")
      expect(warnings(process)).to match [/runs only as "15 9 \* \* \*".*30 17/]
    end

    it "is refused if Fugit cannot read it" do
      expect(failed_boot(cron_file: file(phrases("now and then")), setup: fugit)).to include '"now and then" is not five fields'
    end
  end

  it "takes TZ if that names a zone, then Rails' zone, and warns of any other TZ" do
    found = script(<<~RUBY, setup: app)
      require "sidekiq/oxide/cron/poller"
      choose = ->(tz) { ENV["TZ"] = tz; Sidekiq::Oxide.const_get(:Cron)::Line.default_zone }
      with_rails = ["Asia/Tokyo", "+02:00", nil, "", "Berlin", ":/etc/localtime", "JST-9"].map(&choose)
      Time.zone_default = nil
      with_rails + ["Berlin", "JST-9"].map(&choose)
    RUBY
    expect(found).to match [["Asia/Tokyo", nil], ["+02:00", nil], ["Europe/Berlin", nil], ["Europe/Berlin", nil],
                            ["Europe/Berlin", %r{TZ is "Berlin".*follow Europe/Berlin}], ["Europe/Berlin", anything],
                            ["JST-9", /follow the rule in TZ/], [anything, /TZ is "Berlin"/], ["JST-9", nil]]
  end

  describe "a monitor" do
    it "takes the workers' zone, for its own entries too, and their classes' options" do
      charge = "charge: { cron: '* * * * * *', class: Charging, queue: far }\n"
      worker("#{nightly}#{charge}").stop
      redis.call("DEL", "queue:far")
      monitor("#{nightly}#{charge}extra: { cron: '@daily', class: Quick, queue: far }")
      expect(eventually { queued("far").first }).to include("retry" => 0, "tags" => ["money"])
      expect(zones).to eq(%w[nightly charge extra].to_h { [_1, "Europe/Berlin"] })
    end

    it "says when it has only its own zone, and follows a worker that boots later" do
      process = monitor("#{nightly}extra: { cron: '* * * * * *', class: Charging, queue: far }", zone: "Asia/Tokyo")
      process.await("Until one does, cron follows Asia/Tokyo")
      process.await("No worker has registered Charging")
      worker(nightly)
      eventually { zones.values == ["Europe/Berlin"] * 2 }
      pushed = queued("far").size
      eventually { queued("far").size > pushed }
    end

    it "leaves the lines without a zone to workers whose zone has no name" do
      redis.call("HSET", "oxide:v1:cron:app", "zone", "")
      expect(monitor(nightly).await("are left to them")).to be_truthy
      expect(zones).to be_empty
    end
  end

  it "registers again after Redis is emptied" do
    worker(nightly)
    before = redis.call("HGETALL", "oxide:v1:cron:app")
    redis.call("FLUSHALL")
    eventually { zones == { "nightly" => "Europe/Berlin" } }
    expect(JSON.parse(command("status", "--json").tap(&:wait).log)["cron"]).to match [include("name" => "nightly", "overdue" => 0)]
    expect(redis.call("HGETALL", "oxide:v1:cron:app").to_h).to eq before.to_h
  end
end
