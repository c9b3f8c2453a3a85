# frozen_string_literal: true

RSpec.describe "Configuration" do
  def read(name, *values) = script(<<~RUBY)
    [#{values.join(", ")}].map do |value|
      Sidekiq::Oxide::Configuration.new({}).tap { _1.#{name} = value }.#{name}.inspect
    rescue Sidekiq::Oxide::ConfigurationError
      "refused"
    end
  RUBY

  it "lets a variable win over the app's code" do
    worker = start_worker(lease: " 7 ", setup: "Sidekiq::Oxide.configure { _1.lease = 9 }")
    expect(worker.log).to include "lease 7 s"
  end

  it "stops boot on a wrong value, with its name, the value and what is accepted" do
    expect(failed_boot(max_recoveries: 0)).to include 'SIDEKIQ_OXIDE_MAX_RECOVERIES is "0"; it must be a whole number from 1 to 500'
    expect(failed_boot(setup: "Sidekiq::Oxide.configure { _1.lease = -1 }")).to include "lease is -1; it must be seconds from 1"
  end

  it "reads ports and ranges" do
    expect(read("metrics_port", 9394, '"9394-9396"', '"9394..9396"', "(9394...9396)", '"off"', false))
      .to eq ["9394", "9394..9396", "9394..9396", "9394..9395", "nil", "nil"]
    expect(read("metrics_port", 0, 70_000, '"9396-9394"', '"9394-"', "(9394..)", 93.5, true, '""')).to all(eq("refused"))
  end

  it "reads seconds, switches and addresses" do
    expect(read("lease", 2, 2.5, '"08"', "Float::NAN", '"30s"', "[]")).to eq %w[2 2.5 8 refused refused refused]
    expect(read("log_args", '"TRUE"', '"0"', false, '"maybe"')).to eq %w[true false false refused]
    expect(read("metrics_bind", '"0.0.0.0"', '"[::]"', '"host:80"', 1)).to eq ['"0.0.0.0"', '"::"', "refused", "refused"]
  end

  it "reads a time slice as seconds or as a switch" do
    expect(read("time_slice", 0.005, '"0.0005"', "nil", true, '"on"', false, '"off"', 0)).to eq %w[0.005 0.0005 false 0.001 0.001 false false false]
    expect(read("time_slice", 1, 0.0001, -0.002, '"2ms"', "Float::NAN")).to all(eq("refused"))
  end

  it "reads counts, choices and what can be off" do
    expect(read("processes", 4, '"AUTO"', ":auto", 0, 2.5, '"off"')).to eq %w[4 :auto :auto refused refused refused]
    expect(read("max_memory", '"512"', '"off"', false, '"1G"', 0)).to eq %w[512 nil nil refused refused]
    expect(read("stuck_after", "nil", 0.5, '"off"', false, 0)).to eq %w[300 0.5 false false refused]
    expect(read("metrics_histograms", '"Queue"', ":class", '"none"')).to eq %w[:queue :class refused]
  end

  it "only warns of an unknown variable, and of one that Kubernetes injected" do
    log = start_worker(leese: 5, metrics_port: "tcp://10.0.0.1:9394").log
    expect(log.scan(/SIDEKIQ_OXIDE_\w+ is .*ignored/)).to match [/LEESE is not a setting/, %r{METRICS_PORT is a tcp:// address}]
  end

  { "a variable" => { enabled: false }, "code" => { setup: "Sidekiq::Oxide.configure { _1.lease = 0; _1.enabled = false }" } }.each do |way, options|
    it "leaves Sidekiq stock and checks nothing else when #{way} disables it" do
      push("Probe")
      start_worker(**options, max_recoveries: "wrong", setup: <<~RUBY)
        #{options[:setup]}
        class Probe < Quick
          def perform
            config = Sidekiq.default_configuration
            parts = [config.client_middleware, config.server_middleware].flat_map { _1.map(&:klass) }
            parts += [Sidekiq::Launcher, Sidekiq::Processor, Sidekiq::Client, config.default_capsule.fetcher.class].flat_map(&:ancestors)
            super(parts.map(&:to_s).grep(/Oxide/))
          end
        end
      RUBY
      await_events("done")
      expect([ids, own_keys]).to eq [[[]], []]
    end
  end

  it "runs jobs as stock when a later startup hook disables it" do
    push("Quick")
    worker = start_worker(setup: "config.on(:startup) { Sidekiq::Oxide.configure { _1.enabled = false } }")
    await_events("done")
    expect([own_keys, worker.log["is active"]]).to eq [[], nil]
  end

  it "starts nothing and changes no payload under Sidekiq::Testing", :linux do
    keys, threads = script(<<~RUBY, env: { "OTEL_EXPORTER_OTLP_ENDPOINT" => "http://127.0.0.1:#{port}" })
      require "sidekiq/testing"
      Quick.perform_async(1)
      Sidekiq::Testing.inline! { Quick.perform_async(2) }
      [Quick.jobs.first.keys, Dir["/proc/self/task/*/comm"].map { File.read(_1) }]
    RUBY
    expect(keys).to match_array %w[retry queue class args jid created_at enqueued_at]
    expect([threads.grep(/oxide/), ids]).to eq [[], [2]]
  end
end
