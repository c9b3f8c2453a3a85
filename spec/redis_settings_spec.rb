# frozen_string_literal: true

RSpec.describe "The app's Redis settings" do
  def worker_with(settings, **) = start_worker(setup: "config.redis = #{settings}", **)

  def expect_a_job_to_run(id = 1)
    push("Quick", id)
    eventually { ids.include?(id) && jobs_in_working_sets.zero? }
  end

  it "reach a unix socket and a database" do
    @redis = start_redis("--unixsocket", socket = File.join(dir, "redis.sock"), login: { db: 3 })
    start_worker(env: { "REDIS_URL" => "unix://#{socket}?db=3" })
    expect_a_job_to_run
    expect(redis.info("keyspace").keys).to eq ["db3"]
  end

  it "reach 0.0.0.0, and name every connection by id" do
    worker_with({ url: "redis://0.0.0.0:#{redis.port}", id: "billing" })
    expect_a_job_to_run
    others = redis.call("CLIENT", "LIST").lines.grep_v(/\Aid=#{redis.call("CLIENT", "ID")} /)
    expect(others).to all(include(" name=billing ")).and include(/cmd=evalsha/)
  end

  describe "when something has used Redis before they were set" do
    let(:configured) { RedisClient.new(url: "#{redis.url}/1") }
    let(:late_settings) { %(config.redis = { url: "#{redis.url}/1" }) }

    it "are those of the capsule, as on stock" do
      [false, true].each do |oxide|
        worker = start_worker(oxide:, setup: "Sidekiq.redis(&:ping)\n#{late_settings}")
        configured.call("LPUSH", "queue:default", payload("Quick", oxide))
        eventually { ids.include?(oxide) }
        worker.kill
      end
    end

    it "hold for due jobs and waiters too, and boot names both addresses" do
      worker = start_worker(setup: <<~RUBY)
        Sidekiq::Oxide::JobWaiter.notify("early", "jid")
        #{late_settings}
        config.client_middleware.add(Class.new { def call(*) = yield })
        class Awaiting < Quick; def perform = super(Sidekiq::Oxide::JobWaiter.track { Quick.perform_async("child") }.result(20).succeeded.size); end
      RUBY
      configured.call("ZADD", "schedule", 0, payload("Awaiting"))
      expect(await_events("done", 2).map { _1["id"] }).to eq ["child", 1]
      expect(worker.log).to match(%r{internal pool was on #{redis.url}(/0)?, but jobs are fetched from #{redis.url}/1})
    end

    it "stop boot if the capsules are left on different servers" do
      log = failed_boot(setup: "config.default_capsule.redis(&:ping)\n#{late_settings}\nconfig.capsule('mail') { _1.queues = %w[mail] }")
      expect(log).to match(%r{one Redis for all capsules, but default uses #{redis.url}(/0)? and mail uses #{redis.url}/1})
    end
  end

  it "work on Valkey" do
    @redis = start_redis(binary: program("valkey-server"))
    expect(start_worker.log).not_to include "polled"
    redis.call("ZADD", "schedule", 0, payload("Quick", "due"))
    expect_a_job_to_run
    eventually { ids.include?("due") }
  end

  describe "with an ACL" do
    def user(*rules) = redis.call("ACL", "SETUSER", "app", "on", "~*", "&*", *rules)

    it "work without dangerous commands" do
      user(">secret", "+@all", "-@dangerous", "+info")
      user("+client|tracking") if redis.info("server")["redis_version"].start_with?("6.")
      worker = worker_with({ username: "app", password: "secret" })
      expect_a_job_to_run
      expect(worker.log).not_to match(/polled|ERROR/)
    end

    it "follow a callable password that changes" do
      skip "early 7.3 releases take no callable password" if Sidekiq::MAJOR < 8
      user(">first-secret", "+@all")
      write("password", "first-secret")
      worker = worker_with('{ username: "app", password: ->(*) { File.read("password") } }', metrics_port: port)
      expect_a_job_to_run

      user("resetpass", ">second-secret")
      redis.call("CLIENT", "KILL", "USER", "app")
      worker.await("Redis is unavailable")
      write("password", "second-secret")
      expect_a_job_to_run(2)
      expect(worker.log + events("error").to_s + get("/readyz").body).not_to include "-secret"
    end

    it "work where CLIENT TRACKING is refused, and boot says so" do
      # Redis 6.2 can allow a subcommand, but not refuse one.
      user(">secret", "+@all", "-client", "+client|id")
      worker = start_worker(env: { "REDIS_URL" => redis.url.sub("//", "//app:secret@") })
      expect(worker.log).to include "Redis refuses CLIENT TRACKING"
      expect_a_job_to_run
    end

    it "stop boot where scripts are refused" do
      user(">secret", "+@all", "-@scripting")
      expect(failed_boot(env: { "REDIS_URL" => redis.url.sub("//", "//app:secret@") })).to match(/sidekiq-oxide cannot use Redis: .*evalsha/i)
    end
  end

  describe "with TLS" do
    let(:pki) { Certificates.new(dir) }
    let(:redis) do
      start_redis("--tls-port", port, "--tls-cert-file", pki.cert_file, "--tls-key-file", pki.key_file,
                  "--tls-ca-cert-file", pki.ca_file, "--tls-auth-clients", "optional")
    end

    def tls(params) = %({ url: "rediss://127.0.0.1:#{port}", ssl_params: { #{params} } })

    it "trust a private CA, and show a client certificate" do
      redis.call("CONFIG", "SET", "tls-auth-clients", "yes")
      worker_with(tls(%(ca_file: "#{pki.ca_file}", cert: "#{pki.cert_file}", key: OpenSSL::PKey.read(File.read("#{pki.key_file}")))))
      expect_a_job_to_run
    end

    it "skip verification with verify_mode none" do
      worker_with(tls("verify_mode: OpenSSL::SSL::VERIFY_NONE"))
      expect_a_job_to_run
    end

    it "send the server's name with verify_mode none, for a proxy that routes by it" do
      proxy = own(SniProxy.new(redis.port, pki))
      worker_with(%({ url: "rediss://localhost:#{proxy.port}", ssl_params: { verify_mode: OpenSSL::SSL::VERIFY_NONE } }))
      expect_a_job_to_run
    end

    it "do not mind an SSL_CERT_FILE that is missing, where stock does not" do
      folder = FileUtils.mkdir(File.join(dir, "trusted")).first
      FileUtils.cp(pki.ca_file, File.join(folder, format("%08x.0", OpenSSL::X509::Certificate.new(File.read(pki.ca_file)).subject.hash)))
      [%(ca_file: "#{pki.ca_file}"), "verify_mode: OpenSSL::SSL::VERIFY_NONE", ""].each do |params|
        worker = worker_with(tls(params), env: { "SSL_CERT_FILE" => File.join(dir, "missing.pem"), "SSL_CERT_DIR" => (folder if params.empty?) })
        expect_a_job_to_run(params)
        worker.kill
      end
    end

    # A waiter's connection is the core's alone, so Ruby's own verification does not come first.
    def verdicts(*params) = params.map { script(<<~RUBY, setup: "config.redis = #{tls(_1)}") }
      (Sidekiq::Oxide::JobWaiter.notify("key", "jid"); "accepted") rescue $!.message
    RUBY

    context "for another host" do
      let(:pki) { Certificates.new(dir, extensions: { "subjectAltName" => "DNS:other.test" }) }

      it "check the name unless verify_hostname is false, and the issuer even then" do
        own, other = [pki, Certificates.new(dir)].map { %(ca_file: "#{_1.ca_file}") }
        expect(verdicts(own, "#{own}, verify_hostname: false", "#{other}, verify_hostname: false", ""))
          .to match [/not valid for name/, "accepted", /invalid peer certificate/, /UnknownIssuer/]
      end
    end

    context "of X.509 version 1" do
      let(:pki) { Certificates.new(dir, extensions: {}) }

      it "say that it is the server's certificate, and how to reissue it" do
        log = failed_boot(setup: "config.redis = #{tls(%(ca_file: "#{pki.ca_file}", verify_hostname: false))}")
        expect(log).to match(/server certificate of 127.0.0.1 .* is X.509 version 1.*openssl x509 -req -extfile.*subjectAltName=IP:127.0.0.1/)
      end

      it "show such a client certificate" do
        redis.call("CONFIG", "SET", "tls-auth-clients", "yes")
        worker_with(tls(%(verify_mode: OpenSSL::SSL::VERIFY_NONE, cert: "#{pki.cert_file}", key: "#{pki.key_file}")))
        expect_a_job_to_run
      end
    end

    it "are refused by name where they cannot be honoured" do
      store = %(cert_store: OpenSSL::X509::Store.new.add_file("#{pki.ca_file}"))
      expect(failed_boot(setup: "config.redis = #{tls(store)}")).to include "cannot honour the Redis option ssl_params[:cert_store]"
    end
  end

  it "follow a Sentinel failover, with separate credentials" do
    login = { password: "data-secret" }
    master, replica = Array.new(2) { start_redis("--requirepass", "data-secret", "--masterauth", "data-secret", "--repl-diskless-sync-delay", 0, login:) }
    replica.call("REPLICAOF", "127.0.0.1", master.port)
    eventually { replica.info("replication")["master_link_status"] == "up" }
    sentinel = start_redis("--sentinel", login: { username: "watcher", password: "sentinel-secret" }, config: <<~CONF)
      user default off
      user watcher on >sentinel-secret ~* &* +@all
      sentinel monitor main 127.0.0.1 #{master.port} 1
      sentinel auth-pass main data-secret
    CONF
    @redis = master
    push("Gated", "across")
    worker = worker_with(<<~RUBY, lease: 6)
      { url: "redis://:data-secret@main", sentinel_username: "watcher", sentinel_password: "sentinel-secret",
        sentinels: [{ host: "127.0.0.1", port: #{Ports.take} }, { host: "127.0.0.1", port: #{sentinel.port} }] }
    RUBY
    await_events("start")
    master.call("WAIT", 1, 5000)

    eventually do
      sentinel.call("SENTINEL", "FAILOVER", "main")
    rescue RedisClient::CommandError
      false
    end
    eventually { sentinel.call("SENTINEL", "get-master-addr-by-name", "main").last == replica.port.to_s }
    master.call("CLIENT", "KILL", "TYPE", "normal")
    @redis = replica
    push("Quick", "after")
    await_events("done")
    open_gate
    eventually { ids.size == 2 && jobs_in_working_sets.zero? }
    expect(ids("start")).to eq ["across"]
    expect(worker.log).not_to include "-secret"
  end
end
