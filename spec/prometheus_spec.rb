# frozen_string_literal: true

require "open3"
require "yaml"

RSpec.describe "Prometheus" do
  def example(name) = File.join(Sandbox::ROOT, "examples", name)

  it "passes the alert rules' own tests" do
    output, status = Open3.capture2e(program("promtool"), "test", "rules", example("alerts_test.yml"))
    expect([output, status]).to match [/SUCCESS/, be_success]
  end

  describe "the fleet's totals" do
    def totals(at) = metrics(at:).values_at(*%w[crashes recoveries pills].map { "oxide_fleet_#{_1}_total" })

    def start_sampler(at) = start_worker(metrics_port: at, sample_interval: 0.2, lease: 1, max_recoveries: 1)

    it "outlive each killed worker, and the process that buried the pill" do
      push("Gated", 1)
      [[0, 0, 0], [1, 1, 0], [2, 2, 1], [3, 2, 1]].each_with_index do |expected, round|
        worker = start_sampler(at = Ports.take)
        await_events("start", [round + 1, 2].min)
        eventually { totals(at) == expected }
        expect(metrics(at:)["oxide_pills_total"]).to eq 0 if round == 3
        worker.kill
      end
    end

    it "are left out, and the gauges are not, if their key holds something else" do
      redis.call("SET", "oxide:v1:incidents:totals", "text")
      start_sampler(port)
      eventually { metrics.key?("jobs_dead_count") }
      expect(totals(port)).to all(be_nil)
    end
  end

  context "with workers that have every metric" do
    let(:processes) { 2 }
    let(:text) { await_sampled_text }
    let(:families) { text.scan(/^# TYPE (\S+) (\S+)/).to_h }

    before do
      push("Everything", wrapped: %(Odd"\\\n))
      launch(metrics_port: port, sample_interval: 0.2, cron_file: write("cron.yml", "tick: { cron: '* * * * * *', class: Failing }"),
             processes:, max_concurrency: 5, setup: fixture("every_metric"))
      await_events("boot", processes)
      eventually { (%w[oxide_limit_waiting_jobs jobs_enqueued_total jobs_rerouted_total job_waiter_timeouts_total] - metrics.keys.map { _1[/\w+/] }).empty? }
      eventually { metrics.key?('oxide_outbox_rows{database="primary"}') }
      eventually { metrics.key?('oxide_paused_class_latency_seconds{class="Gated"}') }
    end

    [1, 2].each do |count|
      context "in #{count} process(es)" do
        let(:processes) { count }

        it "parses the output, and faults only the names that yabeda-sidekiq's dashboards need" do
          output, = Open3.capture2e(program("promtool"), "check", "metrics", stdin_data: text)
          expect(output.lines).to all(match(/\Asidekiq_(jobs_(waiting|scheduled|retry|dead)|active_workers)_count .*"_count" suffix/))
        end
      end
    end

    it "finds each metric in the reference, and no other" do
      reference = %w[metrics processes].map { File.read(File.join(Sandbox::ROOT, "docs/#{_1}.md"), encoding: "UTF-8") }.join
      documented = reference.scan(/^\| `(sidekiq_\w+)` \| (\w+) \|/).to_h
      # These need the GVL hooks, which older Rubies lack.
      has_gvl_hooks = Gem::Version.new(RUBY_VERSION) >= Gem::Version.new("3.3.1")
      %w[sidekiq_job_gvl_wait_seconds_total sidekiq_oxide_capsule_bound].each { documented.delete(_1) } unless has_gvl_hooks
      expect(documented).to eq families
    end

    it "finds each metric that an alert names" do
      expect(File.read(example("alerts.yml")).scan(/sidekiq_\w+/) - families.keys).to be_empty
    end

    it "scrapes it, and has data for every query of the dashboard" do
      settings = { "global" => { "scrape_interval" => "1s" },
                   "scrape_configs" => [{ "job_name" => "sidekiq", "static_configs" => [{ "targets" => ["127.0.0.1:#{port}"] }] }] }
      at = Ports.take
      spawn_child(program("prometheus"), "--config.file=#{write("prometheus.yml", settings.to_yaml)}", "--storage.tsdb.path=#{dir}/data",
                  "--web.listen-address=127.0.0.1:#{at}").await("Server is ready")
      queries = JSON.parse(File.read(example("grafana.json")))["panels"].flat_map { |panel| panel["targets"].map { _1["expr"] } }
      answered = ->(query) { JSON.parse(get("/api/v1/query?#{URI.encode_www_form(query:)}", at:).body).dig("data", "result")&.any? }
      eventually(60) { answered.call(queries.grep(/rate/).first) }
      expect(queries.reject(&answered)).to be_empty
    end
  end
end
