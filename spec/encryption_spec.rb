# frozen_string_literal: true

require "openssl"

RSpec.describe "A job with encrypt: true" do
  let(:card) { %(4242 "é" 973108642597) }
  let(:secret) { { "card" => card } }
  let(:keys) { { 1 => "11" * 32, 2 => "2a" * 32 } }
  let(:setup) { fixture("encrypted_jobs") }

  def key_variable(*versions) = { "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => keys.slice(*versions).map { _1.join(":") }.join(",") }

  def worker(*, versions: [1], env: {}, **) = start_worker(*, setup:, env: key_variable(*versions).merge(env), **)

  def client(code, versions: [1], env: {}) = script("SECRET = #{secret.inspect}\n#{code}", setup:, env: key_variable(*versions).merge(env))

  # Every command that Redis gets from now on, those of scripts too.
  def watch_redis = spawn_child("redis-cli", "-u", redis.url, "monitor").tap { _1.await("OK") }

  def expect_no_secret(monitor)
    redis.call("ECHO", "the end")
    monitor.await("the end")
    expect(monitor.log).to include("oxide:encrypted:v1:")
    @resources.grep(Child).each { expect(_1.log).not_to include("973108642597", keys[1]) }
  end

  { "on" => {}, "off" => { "SIDEKIQ_OXIDE_ENABLED" => "false" } }.each do |state, env|
    it "is refused without keys, unless it is stored already, with the gem #{state}" do
      script("Quick.set(encrypt: true).perform_in(600, 'stored')", oxide: false)
      script("Sidekiq::ScheduledSet.new.each(&:add_to_queue); nil", env:)
      errors = client(<<~RUBY, versions: [], env:)
        [-> { Secretive.perform_async(1, SECRET) }, -> { Secretive.perform_bulk([[1, SECRET]]) }, -> { ActiveConsuming.perform_later(SECRET) },
         -> { Sidekiq::Client.push("class" => "Secretive", "args" => [1, SECRET]) }].map { _1.call rescue $!.inspect }
      RUBY
      expect(errors).to all(match(/ConfigurationError: .* has encrypt: true, but encryption_keys is not set/))
      expect(queued_ids).to eq ["stored"]
    end
  end

  it "is refused without keys as a process's first push" do
    expect(script("Quick.set(encrypt: true).perform_async(1) rescue $!.class.name")).to eq "Sidekiq::Oxide::ConfigurationError"
  end

  it "goes through retry_on on a worker without keys, if it was stored in clear" do
    script("ActiveSecretive.perform_later('a', pin: 1) && nil", setup: "def (Object).sidekiq_limit(**) = nil\n#{setup}", oxide: false)
    worker(versions: [])
    await_events("start", 2)
  end

  it "has its own argument encrypted wherever client middleware moves it" do
    stored = client(<<~RUBY)
      config.client_middleware.prepend(Class.new { def call(_, job, *) = $change.call(job) && yield })
      [->(job) { job["args"].unshift("t") }, ->(job) { job["args"] = JSON.parse(JSON.generate(job["args"] + ["t"])) },
       ->(job) { job["copy"] = job["args"] }].each { ($change = _1) && Secretive.perform_async(1, SECRET) }
      $change = ->(job) { job["args"] << "t" }
      Secretive.perform_async
      $change = ->(job) { job["args"] = [job["args"].last.to_a, "t", "t"] }
      Secretive.perform_async(SECRET) rescue [*Sidekiq::Queue.new.map { Sidekiq::Oxide.decrypted_args(_1.item) }.reverse, $!.message]
    RUBY
    expect(stored).to match [["t", 1, secret], [1, secret, "t"], [1, secret], ["t"], /not known which one to encrypt/]
    expect(queued_ids.last).to eq "t"
    expect(queued.to_json).not_to include "973108642597"
  end

  it "reaches perform by every kind of push, and Redis by none" do
    monitor = watch_redis
    worker(log_args: true)
    client(<<~RUBY)
      Secretive.perform_async("now", SECRET.freeze)
      Secretive.perform_in(0.2, "later", SECRET)
      Secretive.perform_bulk([["bulk", SECRET]])
      Secretive.set(unique_for: 60).perform_async("unique", SECRET)
      Sidekiq::Oxide::Batch.new.jobs { Secretive.perform_async("batch", SECRET) }
      SecretiveByTenant.perform_async("limited", SECRET.merge("tenant" => "acme"))
    RUBY
    expect(await_events("done", 6).to_h { [_1["id"], _1["secret"]["card"]] }).to eq(%w[now later bulk unique batch limited].to_h { [_1, card] })
    expect(ids("key").uniq).to eq ["acme"]
    expect_no_secret(monitor)
  end

  it "keeps its secret out of retries, the dead set, logs, spans and handlers, and is encrypted once" do
    monitor = watch_redis
    process = worker("-v", log_args: true, env: { "OTEL_TRACES_EXPORTER" => "console", "SIDEKIQ_OXIDE_TRACING" => "true" })
    client("Secretive.set(retry: 1, backtrace: true).perform_async('fail', SECRET)")
    first = eventually { entries("retry").first }
    expect(first).to include("error_class" => "KeyError", "error_message" => start_with("oxide:encrypted:v1:1:"))
    make_due("retry")
    expect(await_events("exhausted").first["id"]).to eq ["fail", secret]
    expect(eventually { entries("dead").first }["args"]).to eq first["args"]
    expect(await_events("error", 2).to_json).not_to include "973108642597"

    open_gate("mended")
    script("Sidekiq::DeadSet.new.retry_all")
    expect(await_events("done")).to match [include("secret" => secret)]
    process.stop
    expect_no_secret(monitor)
  end

  it "hides all of an Active Job's arguments, through retry_on and in Active Job's log" do
    monitor = watch_redis
    process = worker(log_args: true)
    client("ActiveSecretive.perform_later(SECRET['card'], pin: 973_108_642_597) && nil")
    expect(await_events("start", 2)).to all(include("id" => card, "pin" => 973_108_642_597))
    eventually { entries("retry").any? }
    expect(script("Sidekiq::RetrySet.new.first.display_args")).to eq ["[encrypted data]"]
    expect(process.tap(&:stop).log).to include("Performing ActiveSecretive", "Error performing ActiveSecretive")
    expect_no_secret(monitor)
  end

  it "leaves a mail's name for Sidekiq's pages" do
    shown = client(<<~RUBY)
      ActionMailer::MailDeliveryJob.perform_later("UserMailer", "reset", "deliver_now", args: [SECRET["card"]])
      Sidekiq::Queue.new.first.then { [_1.display_class, _1.display_args] }
    RUBY
    expect(shown).to eq ["UserMailer#reset", [nil, ["[encrypted data]"]]]
    worker
    expect(await_events("done").first["id"]).to eq ["UserMailer", "reset", "deliver_now", card]
  end

  it "goes on with its ciphertext after a shutdown has interrupted its iteration" do
    monitor = watch_redis
    client("SecretiveIterable.perform_async(SECRET)")
    process = worker.tap { await_events("iteration") }
    process.signal("TERM")
    await_events("quiet")
    open_gate
    process.wait
    worker
    expect(await_events("iteration", 2).map { _1.values_at("id", "secret") }).to eq [[1, secret], [2, secret]]
    expect_no_secret(monitor)
  end

  it "is unique by its plain text, under a name that depends on the key" do
    push = "[SECRET, SECRET, 'other'].map { !!Secretive.set(unique_for: 60).perform_async(1, _1) }"
    expect([client(push), client(push, versions: [2])]).to eq [[true, false, true]] * 2
  end

  it "encrypts text that only looks like a ciphertext, and passes a real one on" do
    client(<<~RUBY)
      Secretive.perform_async("lookalike", "oxide:encrypted:v1:1:AAAA")
      Secretive.perform_async("first", SECRET)
      Secretive.perform_async("copy", Sidekiq::Queue.new.first.args.last)
    RUBY
    worker("-c", 1)
    expect(await_events("done", 3).map { _1["secret"] }).to eq ["oxide:encrypted:v1:1:AAAA", secret, secret]
  end

  { "retry" => {}, "dead" => { retry: false } }.each do |set, options|
    it "waits in the #{set} set for a key that is missing, with #{options}" do
      client("Secretive.set(#{options}).perform_async('new', SECRET)", versions: [1, 2])
      client("Secretive.perform_async('old', SECRET)")
      process = worker
      expect(eventually { entries(set).first }).to include("error_class" => "Sidekiq::Oxide::DecryptionError", "error_message" => /no key of version 2/)
      await_events("done")
      process.stop
      expect(ids("death").size).to eq options.size

      script("[Sidekiq::RetrySet, Sidekiq::DeadSet].each { _1.new.retry_all }; nil")
      worker(versions: [1, 2])
      expect(await_events("done", 2).map { _1.values_at("id", "secret") }).to eq [["old", secret], ["new", secret]]
    end
  end

  { "under a plugin's fetcher" => ["StandIns.fetch_class", {}], "with the gem off" => ["", { enabled: false }] }.each do |where, (plugin, settings)|
    it "goes to the dead set for a missing key #{where}, once Redis takes it" do
      jids = client("[{ retry: false }, { retry: 0, dead: false }].map { Secretive.set(_1).perform_async(1, SECRET) } << Discarding.perform_async(1, SECRET)")
      redis.call("SET", "dead", "of the wrong type")
      start_worker("-c", 1, setup: "#{setup}#{fixture("stand_ins")}#{plugin}", **settings).await("waits for Redis to bury it")
      redis.call("DEL", "dead")
      await_events("death", 3)
      expect(entries("dead").map { _1.values_at("jid", "error_class") }).to match_array(jids.product(["Sidekiq::Oxide::DecryptionError"]))
      expect([events("their_fetch").size, events("start")]).to eq [plugin.empty? ? 0 : 3, []]
    end
  end

  it "is kept, and does not run, with a changed ciphertext or on a worker without keys" do
    client("Secretive.set(retry: 0, dead: false).perform_async(1, SECRET)")
    stored = redis.call("LINDEX", "queue:default", 0)
    worker(versions: []).tap { eventually { entries("dead").any? } }.stop
    push_raw(stored.sub(/(?<=:v1:1:)./) { _1 == "A" ? "B" : "A" })
    worker
    eventually { entries("dead").size == 2 }
    expect([entries("dead").map { _1["error_message"] }, events("start")]).to match [[/no key of version 1/, /ciphertext was changed/], []]
  end

  it "is not given its ciphertext by a worker with the gem off and no keys" do
    client("Secretive.perform_async(1, SECRET); ActiveConsuming.perform_later(SECRET) && nil")
    worker(versions: [], enabled: false)
    expect(eventually { entries("retry").then { _1 if _1.size == 2 } }).to all(include("error_message" => /no key of version 1/))
  end

  it "does not expire once it has progress, though that is encrypted" do
    resumed = "class Resumed < ActiveSecretive; sidekiq_options expires_in: 0.001; def serialize = super.merge('cursor_position' => 3); end"
    client("#{resumed}; Resumed.perform_later('1', pin: 2) && nil")
    start_worker(setup: setup + resumed, env: key_variable(1))
    expect(await_events("start")).to match [include("pin" => 2)]
  end

  it "is encrypted by cron for an added entry whose class the poller lacks, and anew after a rotation" do
    add = "Sidekiq::Oxide.cron.add('e', '@yearly', 'Elsewhere', queue: 'other', encrypt: true, args: [1, SECRET])"
    expect([client(add), client(add, versions: [1, 2]), client("#{add} rescue $!.message", versions: [])]).to match [true, true, /encryption_keys is not set/]
    start_worker(setup: "Sidekiq::Oxide.cron.poll!", env: key_variable(2))
    expect(script("Sidekiq::Oxide.cron.then { _1.run('e') && _1.added['e'].keys }")).to include "oxide_encrypted_args"
    expect(eventually { queued("other").first }).to include("encrypt" => true, "args" => [1, start_with("oxide:encrypted:v1:2:")])
  end

  it "stays encrypted, and runs, with the gem turned off" do
    monitor = watch_redis
    worker(enabled: false)
    client("Secretive.perform_async(1, SECRET)", env: { "SIDEKIQ_OXIDE_ENABLED" => "false" })
    expect(await_events("done").first["secret"]).to eq secret
    expect_no_secret(monitor)
  end

  it "keeps its ciphertext when a process that lacks its key queues it from the scheduled set" do
    client("Secretive.perform_in(600, 1, SECRET); ActiveSecretive.set(wait: 600).perform_later('7', pin: 1) && nil", versions: [2])
    stored = entries("schedule").map { _1["args"] }
    client("Sidekiq::ScheduledSet.new.each(&:add_to_queue); nil")
    expect(queued.map { _1["args"] }).to match_array(stored).and have_attributes(size: 2)
  end

  it "keeps the other arguments of a wrapped job, be it an Active Job or not" do
    stored = client(<<~RUBY)
      Secretive.set(wrapped: "Elsewhere").perform_async({ "id" => 1 }, SECRET)
      config.client_middleware.add(Class.new { def call(_, job, *) = (job["args"] << "tenant") && yield })
      ActiveSecretive.perform_later(SECRET["card"], pin: 1)
      Sidekiq::Queue.new.map { Sidekiq::Oxide.decrypted_args(_1.item) }
    RUBY
    expect(stored).to contain_exactly([{ "id" => 1 }, secret], [include("arguments" => start_with(card)), "tenant"])
    expect(queued.to_json).not_to include card.to_json
  end

  it "stays out of Active Job's log when encrypting is the default of all jobs" do
    default = "Sidekiq.default_job_options = { encrypt: true }; class ByDefault < ActiveJob::Base; def perform(card) = Integer(card); end"
    monitor = watch_redis
    client("#{default}; ByDefault.perform_later(SECRET['card']) && nil")
    start_worker(setup: setup + default, env: key_variable(1)).tap { eventually { entries("retry").any? } }.stop
    expect_no_secret(monitor)
  end

  it "is encrypted in the error of a push that strict_args refuses" do
    messages = client(<<~RUBY)
      [Class.new(Hash).new.update(SECRET), Struct.new(:card).new(SECRET["card"])].flat_map do |unsafe|
        [-> { Secretive.perform_async(1, unsafe) }, -> { Secretive.perform_bulk([[1, unsafe]]) }].map do |push|
          push.call
        rescue ArgumentError => e
          e.message
        end
      end
    RUBY
    expect(messages).to all(match(/must be native JSON types, but .*\[encrypted data\]/))
    expect(messages.join).not_to include "973108642597"
  end

  it "has activejob-uniqueness's lock freed when it expires" do
    unique = "#{plugin("active_job_uniqueness")}UniqueActiveJob.sidekiq_options encrypt: true, expires_in: 0.001"
    client("#{unique}; UniqueActiveJob.perform_later(1) && nil")
    expect(redis.call("KEYS", "lock:*")).to eq %w[lock:1]
    start_worker(setup: unique, env: key_variable(1))
    eventually { redis.call("KEYS", "lock:*").empty? }
  end

  it "does not name a record that its limit's key block could not find" do
    client("ActiveSecretiveByRecord.perform_later(Patient.new(973_108_642_597)) && nil")
    expect(worker.await(/a key of a .* was not found/)).not_to include "973108642597"
  end

  it "is encrypted in reliable_push's files, and runs from them" do
    redis.kill
    client(<<~RUBY, env: { "SIDEKIQ_OXIDE_RELIABLE_PUSH" => "unsent" })
      Secretive.perform_async("first", SECRET)
      Secretive.perform_in(0.2, "later", SECRET)
      2.times { Secretive.set(unique_for: 60).perform_async("unique", SECRET) }
      ActiveConsuming.perform_later(SECRET) && nil
    RUBY
    expect(Dir["#{dir}/unsent/*/*"].map { File.read(_1) }.join.scan(/oxide:encrypted:v1:1:|"card"/)).to eq ["oxide:encrypted:v1:1:"] * 5
    redis.start
    worker(reliable_push: "unsent").await(/Secretive jid=\h+ is dropped/)
    expect(await_events("done", 3).to_h { _1.values_at("id", "secret") }).to eq(%w[first later unique].to_h { [_1, secret] })
  end

  it "needs no keys under Sidekiq::Testing" do
    code = "require 'sidekiq/testing'; Secretive.perform_async(1, SECRET); Secretive.jobs.first['args'].tap { Secretive.drain }"
    expect([client(code), client(code, versions: []), ids]).to eq [[1, secret], [1, secret], [1, 1]]
  end

  it "raises a job's own DecryptionError to the test that runs it" do
    expect(client(<<~RUBY)).to eq "Sidekiq::Oxide::DecryptionError"
      require "sidekiq/testing"
      class Opening < Quick
        sidekiq_options expires_in: 600
        def perform = raise(Sidekiq::Oxide::DecryptionError)
      end
      Opening.perform_async
      Opening.drain rescue $!.class.name
    RUBY
  end

  it "gives perform the plain text when the keys are set after the test mode" do
    script(<<~RUBY)
      require "sidekiq/testing"
      Sidekiq::Oxide.configure { _1.encryption_keys = #{keys} }
      Quick.set(encrypt: true).perform_async("drained")
      Quick.drain
      Sidekiq::Testing.inline! { Quick.set(encrypt: true).perform_async("inline") }
    RUBY
    expect(ids).to eq %w[drained inline]
  end

  it "opens format version 1, as OpenSSL writes it" do
    cipher = OpenSSL::Cipher.new("aes-256-gcm").encrypt
    cipher.key = [keys[2]].pack("H*")
    nonce = cipher.random_iv
    header = cipher.auth_data = "oxide:encrypted:v1:2"
    bytes = nonce + cipher.update(JSON.generate([secret])) + cipher.final + cipher.auth_tag
    push("Secretive", 1, "#{header}:#{[bytes].pack("m0")}", encrypt: true)
    worker(versions: [2])
    expect(await_events("done").first["secret"]).to eq secret
  end

  # What a release has stored must open in every later one, and an older worker must open what this one stores.
  it "writes format version 1, as OpenSSL reads it" do
    client("Secretive.set(unique_for: 60).perform_async(1, SECRET); ActiveSecretive.perform_later('a', pin: 2) && nil", versions: [1, 2])
    key = [keys[2]].pack("H*")
    plain, active = queued
    opened = [plain["args"].last, active["args"].first["oxide_encrypted"]].map do |ciphertext|
      bytes = ciphertext.delete_prefix("oxide:encrypted:v1:2:").unpack1("m0")
      cipher = OpenSSL::Cipher.new("aes-256-gcm").decrypt
      cipher.key = key
      cipher.iv = bytes[0, 12]
      cipher.auth_tag = bytes[-16..]
      cipher.auth_data = "oxide:encrypted:v1:2"
      JSON.parse(cipher.update(bytes[12...-16]) + cipher.final)
    end
    expect(opened).to eq [[secret], [["a", { "pin" => 2, "_aj_ruby2_keywords" => ["pin"] }]]]
    digest = OpenSSL::HMAC.hexdigest("SHA256", OpenSSL::HMAC.digest("SHA256", key, "oxide:digest"), JSON.generate(["Secretive", "default", [1, secret]]))
    expect(plain["oxide_lock"]).to eq "#{digest[0, 32]}:#{plain["jid"]}"
  end

  it "reads a key as people keep it, and shows none in an error" do
    read = script(<<~RUBY)
      raw = (224..255).to_a.pack("C*")
      base64 = [raw].pack("m")
      good = [{ 1 => raw }, { "1": raw.unpack1("H*").upcase + "\\r\\n" }, { "1" => base64 }, "1:\#{base64.tr("+/=", "-_ ")},"]
      bad = [{ 1 => "hunter2" }, { "one" => raw }, { 1 => nil }, { 1 => raw, "1" => raw }, base64, 7]
      (good + bad).map do |value|
        Sidekiq::Oxide.configure { (@settings = _1).encryption_keys = value }
        @settings.encryption_keys == { 1 => raw } && @settings.inspect
      rescue Sidekiq::Oxide::ConfigurationError => e
        e.message[/.*;/]
      end
    RUBY
    expect(read).to eq (["#<Sidekiq::Oxide::Configuration>"] * 4) + (["sidekiq-oxide: encryption_keys is not valid;"] * 6)
  end
end
