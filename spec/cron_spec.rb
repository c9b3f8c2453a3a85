# frozen_string_literal: true

RSpec.describe "Cron" do
  let(:each_second) { "tick: { cron: '* * * * * *', class: Quick, date_as_argument: true }" }

  def worker(yaml, **) = start_worker(cron_file: write("cron-#{yaml.hash}.yml", yaml), **)

  it "enqueues each occurrence once across a fleet with two versions of the file" do
    tick = "tick: { cron: '* * * * * *', class: Quick, queue: ticks, include_metadata: true }"
    fleet = [worker(tick), worker(tick), worker("#{tick}\nother: { cron: '@yearly', class: Quick }")]
    count = queued("ticks").size
    eventually { queued("ticks").size >= count + 4 }
    fleet.each(&:stop)
    due = queued("ticks").map { _1["args"].last.fetch("scheduled_at").to_i }
    # A busy machine can stall every poller for long enough that some are skipped.
    skipped = fleet.flat_map { _1.log.scan(/skipped (\d+) missed/) }.flatten.sum(&:to_i)
    expect(due).to eq(due.uniq).and have_attributes(size: be >= due.max - due.min + 1 - skipped)
  end

  it "gives the job the time of its push with date_as_argument" do
    began = Time.now.to_f
    worker(each_second)
    expect(await_events("done").first["id"]).to be_between(began.floor, Time.now.to_f)
  end

  it "pushes through the client middleware and the class's options" do
    worker(<<~YAML, setup: <<~RUBY)
      plain: { cron: "* * * * * *", class: Picky, args: { a: 1 } }
      overridden: { cron: "* * * * * *", klass: Picky, queue: there, retry: false, args: '[1, "two"]' }
      by_name: { cron: "* * * * * *", class: Elsewhere, queue: far, args: text }
      dormant: { cron: "* * * * * *", class: Picky, queue: never, status: disabled }
      active: { cron: "* * * * * *", class: Mail, queue: mail, queue_name_prefix: shop, queue_name_delimiter: ".", args: [{ to: me }], symbolize_args: true }
      active_by_name: { cron: "* * * * * *", class: FarMail, active_job: true, queue: post, queue_name_prefix: shop }
    YAML
      require "active_job"
      require "active_job/queue_adapters/sidekiq_adapter"
      ActiveJob::Base.queue_adapter = :sidekiq
      class Mail < ActiveJob::Base; end
      class Picky < Quick; sidekiq_options queue: "here", retry: 7; end
      config.client_middleware { _1.add(Class.new { def call(_, job, *) = job.store("seen", true) && yield }) }
    RUBY
    first = %w[here there far shop.mail shop_post].map { |queue| eventually { queued(queue).first } }
    expect(first).to all(include("seen" => true))
    expect(first).to match [include("args" => [{ "a" => 1 }], "retry" => 7), include("args" => [1, "two"], "retry" => false),
                            include("class" => "Elsewhere", "args" => ["text"]),
                            include("wrapped" => "Mail", "args" => [include("arguments" => [{ "to" => "me", "_aj_symbol_keys" => ["to"] }])]),
                            include("wrapped" => "FarMail", "args" => [include("job_class" => "FarMail", "queue_name" => "shop_post")])]
    expect(queued("never")).to be_empty
  end

  context "with an injected clock" do
    let(:hourly) { "hourly: { cron: '0 * * * * UTC', class: Quick }" }
    let(:proxy) { own(FaultProxy.new(redis.port)) }

    def worker(yaml, **) = super(yaml, env: { "REDIS_URL" => proxy.url }, **)

    def travel(time) = proxy.clock = -> { Time.new(time).to_i }

    # Moves the clock, and waits for a tick at that time to have been pushed and run.
    def pass(time)
      travel(time)
      eventually { redis.call("ZRANGE", "oxide:v1:cron:files", -1, -1, "WITHSCORES").flatten.last.to_i == Time.new(time).to_i }
      eventually { redis.call("EXISTS", "oxide:v1:cron:pending", "queue:default").zero? && jobs_in_working_sets.zero? }
    end

    def refusing(action) = "config.client_middleware { _1.add(Class.new { def call(*) = gate_open? ? yield : (note('pushing'); #{action}) }) }"

    it "fires a new entry for no past time, and after downtime only the latest occurrence" do
      travel("2030-01-01 10:30:00Z")
      first = worker(hourly)
      pass("2030-01-01 10:31:00Z")
      first.stop
      expect(ids).to be_empty

      travel("2030-01-01 14:59:00Z")
      second = worker(hourly, metrics_port: port)
      second.await('Cron entry "hourly" skipped 3 missed occurrences')
      pass("2030-01-01 14:59:01Z")
      expect([ids.size, metrics["oxide_cron_skipped_total"]]).to eq [1, 3]
    end

    it "skips a missed occurrence that is older than its grace" do
      travel("2030-01-01 08:00:00Z")
      process = worker(<<~YAML)
        usual: { cron: "0 9 * * * UTC", class: Quick, args: [usual] }
        patient: { cron: "0 9 * * * UTC", class: Quick, args: [patient], grace_period: 7200 }
      YAML
      pass("2030-01-01 10:01:00Z")
      process.await('"usual" skipped 1 missed')
      expect(ids).to eq ["patient"]
    end

    { "spring" => ["30 2", "2030-03-10", %w[06:59 07:00 07:30 08:00], [0, 1, 1, 1]],
      "autumn" => ["30 1", "2030-11-03", %w[05:29 05:30 06:30 07:30], [0, 1, 1, 1]] }.each do |season, (time, day, steps, runs)|
      it "runs a fixed time once on the daylight-saving day in #{season}" do
        travel("#{day} 05:00:00Z")
        worker("nightly: { cron: '#{time} * * * America/New_York', class: Quick }")
        expect(steps.map { |step| pass("#{day} #{step}:00Z") && ids.size }).to eq runs
      end
    end

    it "fires a retimed entry by the newer file alone" do
      travel("2030-01-01 02:59:58Z")
      worker("nightly: { cron: '0 0 3 * * * UTC', class: Quick, args: [old] }")
      worker("nightly: { cron: '2 0 3 * * * UTC', class: Quick, args: [new] }")
      %w[03:00:00 03:00:01 03:00:02 03:00:03].each { pass("2030-01-01 #{_1}Z") }
      expect(ids).to eq ["new"]
    end

    %w[RuntimeError SystemStackError].each do |error|
      it "tries a push again that failed with a #{error}, and reports it once" do
        travel("2030-01-01 10:59:59Z")
        worker(hourly, setup: refusing("raise #{error}"))
        %w[00 02].each_with_index do |second, tries|
          travel("2030-01-01 11:00:#{second}Z")
          await_events("pushing", tries + 1)
          eventually { redis.call("HLEN", "oxide:v1:cron:claims").zero? }
        end
        open_gate
        pass("2030-01-01 11:00:10Z")
        expect([ids.size, ids("error")]).to eq [1, [error]]
      end
    end

    it "pushes an occurrence once, though its process dies just after the push" do
      travel("2030-01-01 10:59:59Z")
      dying = worker(hourly, lease: 1, setup: "config[:reloader] = ->(&push) { push.call; Process.kill('KILL', Process.pid) }")
      travel("2030-01-01 11:00:00Z")
      dying.wait
      worker(hourly, lease: 1)
      pass("2030-01-01 11:00:01Z")
      expect(ids.size).to eq 1
    end

    it "leaves an occurrence with a slow process, and takes it from a dead one" do
      travel("2030-01-01 10:59:59Z")
      slow = worker(hourly, setup: refusing("sleep"), lease: 2)
      travel("2030-01-01 11:00:00Z")
      await_events("pushing")
      worker(hourly, lease: 2)
      travel("2030-01-01 11:10:00Z")
      await_leases(1)
      expect(ids).to be_empty
      slow.kill
      pass("2030-01-01 11:10:01Z")
      expect(ids.size).to eq 1
    end
  end

  describe "heartbeat" do
    it "starts again at each poll of an idle schedule, climbs without Redis, and ends at quiet" do
      process = worker("", metrics_port: port, lease: 2)
      await_leases(2)
      ages = []
      eventually { (ages << metrics["cron_poll_age_seconds"]).each_cons(2).count { |earlier, later| later < earlier } >= 2 }
      redis.kill
      eventually { metrics["cron_poll_age_seconds"] > ages.max + 3 }
      redis.start
      process.signal("TSTP")
      eventually { !metrics.key?("cron_poll_age_seconds") }
    end

    it "says by how much an entry is overdue" do
      worker(each_second, metrics_port: port, setup: "config.client_middleware { _1.add(Class.new { def call(*) = (await_gate; yield) }) }")
      eventually { metrics['cron_overdue_seconds{name="tick"}'].to_f > 2 }
      open_gate
      eventually { metrics['cron_overdue_seconds{name="tick"}'].zero? }
    end

    it "counts the restart of a poller's thread" do
      worker(each_second, metrics_port: port, setup: <<~RUBY)
        class Killing < Quick; def perform = Thread.list.select { _1.name =~ /oxide-(cron|scheduler)/ }.each(&:kill); end
      RUBY
      push("Killing")
      eventually { metrics.values_at(*%w[cron scheduler].map { %(oxide_thread_restarts_total{thread="#{_1}"}) }) == [1, 1] }
      await_events("done", ids.size + 2)
    end
  end
end
