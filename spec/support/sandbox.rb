# frozen_string_literal: true

require "digest"
require "json"
require "securerandom"
require "tmpdir"

require_relative "built"
require_relative "redis_server"
require_relative "waiting"

# One example's Redis, processes and files. Jobs record what they do in a file, outside Redis.
module Sandbox
  include Waiting

  ROOT = File.expand_path("../..", __dir__)
  SIDEKIQ = Gem.bin_path("sidekiq", "sidekiq")
  EXTRAS = File.join(ROOT, ".toolchain/extras/bin")
  WITHOUT_BUNDLER = { "RUBYOPT" => nil, "BUNDLER_SETUP" => nil, "RUBYLIB" => [File.join(ROOT, "lib"), *ENV.fetch("RUBYLIB", nil)].join(":") }.freeze

  def dir = @dir ||= Dir.mktmpdir("oxide")

  def redis = @redis ||= start_redis

  def start_redis(...) = own(RedisServer.new(dir, ...))

  def own(resource) = resource.tap { (@resources ||= []) << resource }

  # By a rename, so that a process which reads the file meanwhile never finds it empty.
  def write(name, text)
    File.binwrite(draft = File.join(dir, ".draft-#{SecureRandom.hex(4)}"), text)
    File.join(dir, name).tap { |path| File.rename(draft, path) }
  end

  # A line of set-up that loads a file of spec/fixtures.
  def fixture(name) = "require #{File.join(ROOT, "spec/fixtures", name).inspect}\n"

  def spawn_child(*command, env: {}, **)
    inherited = ENV.keys.grep(/\A(OTEL_|SIDEKIQ_OXIDE_|REDIS_)/).to_h { |name| [name, nil] }
    defaults = { "REDIS_URL" => env.fetch("REDIS_URL") { redis.url }, "SANDBOX" => dir, "RUBY_DISABLE_WARMUP" => "1" }
    # A toolchain has one version of each gem, so Bundler would only double the time that a process takes to boot.
    defaults.update(WITHOUT_BUNDLER) if ENV.key?("STACK")
    own(Child.new(*command, env: inherited.merge(defaults, env), log: File.join(dir, "#{SecureRandom.hex(4)}.log"), chdir: dir, **))
  end

  # Starts `sidekiq`: stock, with this checkout's gem, or with `oxide: :released`. Keywords other than those named are sidekiq-oxide's settings.
  def launch(*arguments, setup: "", oxide: true, env: {}, spawn: {}, **settings)
    env = settings.to_h { |name, value| ["SIDEKIQ_OXIDE_#{name.upcase}", value.to_s] }.merge(env)
    spawn_child(RbConfig.ruby, SIDEKIQ, "-r", app_file(setup, oxide:), *arguments.map(&:to_s), env:, **spawn)
  end

  # Starts `sidekiq`, and waits until it takes jobs.
  def start_worker(...) = launch(...).tap { |worker| await_boot(worker) }

  def await_boot(worker, earlier_boots: 0)
    eventually(90) { events("boot").drop(earlier_boots).any? { _1["pid"] == worker.pid } || (raise "no boot:\n#{worker.log}" unless worker.alive?) }
  end

  def failed_boot(...)
    worker = launch(...)
    expect(worker.wait).not_to be_success
    worker.log
  end

  # Starts a client process, whose last value `finish` returns.
  def start_script(code, setup: "", oxide: true, env: {})
    body = "#{setup}\nvalue = begin\n#{code}\nend\nFile.write(\"result-\#{Process.pid}\", JSON.generate([value]))"
    spawn_child(RbConfig.ruby, app_file(body, oxide:), env:)
  end

  def finish(script)
    raise "the script failed:\n#{script.log}" unless script.wait(60).success?

    JSON.parse(File.read(File.join(dir, "result-#{script.pid}"), encoding: "UTF-8")).first
  end

  def script(...) = finish(start_script(...))

  def command(*, env: {}) = spawn_child(RbConfig.ruby, File.join(ROOT, "exe/sidekiq-oxide"), *, env:)

  def stamp(time = Time.now) = Sidekiq::MAJOR >= 8 ? (time.to_f * 1000).to_i : time.to_f

  # A payload as a stock client writes it.
  def payload(job_class, *args, queue: "default", **)
    JSON.generate({ class: job_class, args:, queue:, jid: SecureRandom.hex(12), retry: true, created_at: stamp, enqueued_at: stamp, ** })
  end

  def push(job_class, *, queue: "default", **)
    payload(job_class, *, queue:, **).tap { |job| push_raw(job, queue:) }.then { |job| JSON.parse(job)["jid"] }
  end

  def push_raw(*payloads, queue: "default")
    redis.call("SADD", "queues", queue)
    redis.call("LPUSH", "queue:#{queue}", *payloads)
  end

  def push_struck(strikes, *)
    job = payload(*)
    redis.call("ZADD", "oxide:v1:strikes", (Time.now.to_i * 1000) + strikes, Digest::SHA1.hexdigest(job)) if strikes.positive?
    push_raw(job)
    JSON.parse(job)["jid"]
  end

  def push_many(job_class, ids, queue: "default") = ids.each_slice(1000) { |slice| push_raw(*slice.map { payload(job_class, _1, queue:) }, queue:) }

  # In the order in which they would run.
  def queued(queue = "default") = redis.call("LRANGE", "queue:#{queue}", 0, -1).reverse.map { JSON.parse(_1) }

  def queued_ids(...) = queued(...).map { |job| job["args"].first }

  def entries(set) = redis.call("ZRANGE", set, 0, -1).map { JSON.parse(_1) }

  # Brings every entry of the set forward to now.
  def make_due(set) = redis.call("ZRANGE", set, 0, -1).each { |entry| redis.call("ZADD", set, "XX", 0, entry) }

  # Without the figures of each class, which any job leaves for an hour, and the audit.
  def own_keys = redis.call("KEYS", "oxide:*").grep_v(/\Aoxide:v1:(costs:|audit\z)/)

  def jobs_in_working_sets = own_keys.grep(/:working:/).sum { |key| redis.call("HKEYS", key).grep(/\A\d/).size }

  def events(kind = nil)
    path = File.join(dir, "events")
    lines = File.exist?(path) ? File.readlines(path, encoding: "UTF-8").select { _1.end_with?("\n") } : []
    lines.select { |line| kind.nil? || line.start_with?(%({"kind":"#{kind}")) }.map { JSON.parse(_1) }
  end

  def ids(kind = "done") = events(kind).map { |event| event["id"] }

  def await_events(kind, count = 1, timeout = 30) = eventually(timeout) { events(kind).then { _1 if _1.size >= count } }

  # The classes of the errors that the handlers have had. Under a short lease, a busy machine can add a report of an outage.
  def job_errors = events("error").reject { _1["message"].start_with?("Redis is unavailable") }.map { _1["id"] }

  def await_job_errors(count = 1) = eventually { job_errors.then { _1 if _1.size >= count } }

  def open_gate(name = "gate") = write(name.to_s, "")

  # Lets time pass for the fleet: a probe that the core renews its leases this many times more.
  def await_leases(count, lease: 2)
    latest = -> { redis.call("ZRANGE", "oxide:v1:leases", -1, -1, "WITHSCORES").flatten.last }
    target = eventually(&latest) + (count * lease * 1000)
    eventually { latest.call.to_f >= target }
  end

  # A program that only some checks need. CI has them all.
  def program(name)
    found = [*ENV.fetch("PATH").split(":"), EXTRAS].map { File.join(_1, name) }.find { File.executable?(_1) }
    found || missing(name)
  end

  # The environment of a process whose host's clock is off by this much.
  def wrong_clock(seconds)
    library = Dir["/usr/lib/*/faketime/libfaketimeMT.so.1"].first || missing("libfaketime")
    { "LD_PRELOAD" => library, "FAKETIME" => format("%+d", seconds), "FAKETIME_DONT_FAKE_MONOTONIC" => "1", "FAKETIME_FORCE_MONOTONIC_FIX" => "0" }
  end

  def missing(what) = ENV["CI"] ? raise("#{what} is not installed") : skip("#{what} is not installed")

  def panics = Array(@resources).grep(Child).flat_map { _1.log.scan(/.*panicked at.*\n.*/) }

  def logs = Array(@resources).grep(Child).map(&:last_words)

  def clean_up
    Array(@resources).reverse_each(&:kill)
    FileUtils.rm_rf(@dir) if @dir
  end

  private

  def released_gem
    path = File.join(Built.release, "lib/sidekiq/oxide.rb")
    File.exist?(path) ? path : missing("the released gem")
  end

  def app_file(code, oxide:)
    gem = oxide == :released ? released_gem : ("sidekiq/oxide" if oxide)
    requires = ["sidekiq", gem, File.join(ROOT, "spec/fixtures/jobs")].compact
    write("app-#{SecureRandom.hex(4)}.rb", "#{requires.map { "require #{_1.inspect}\n" }.join}config = Sidekiq.default_configuration\n#{code}\n")
  end
end
