# frozen_string_literal: true

require "net/http"
require "tmpdir"

require_relative "../spec/support/redis_server"
require_relative "demo_telemetry"
require_relative "demo_web"

# Runs orders through two workers, kills one and a web request, and shows what there is to see.
class Demo
  include DemoWeb

  APP = File.expand_path("rails_app", __dir__)
  ORDERS = 200
  TRACING = { "SIDEKIQ_OXIDE_TRACING" => "true", "OTEL_TRACES_EXPORTER" => "console",
              "OTEL_BSP_SCHEDULE_DELAY" => "100" }.freeze

  def initialize(dir)
    @dir = dir
    @children = []
  end

  def run(web:)
    start_redis_and_app
    victim = start_worker
    run_orders
    kill_mid_job(victim)
    kill_at_commit
    show_telemetry
    web ? serve_web : step("Done")
  rescue Interrupt
    step "Stopping"
  ensure
    @children.reverse_each(&:kill)
  end

  private

  def step(text) = puts "\n== #{text}"

  def start_redis_and_app
    step "Starting a throwaway Redis and the Rails app in examples/rails_app"
    @children << (@redis = RedisServer.new(@dir))
    ENV.delete_if { |name, _| name.start_with?("OTEL_", "SIDEKIQ_OXIDE_", "REDIS_") }
    ENV.update("REDIS_URL" => @redis.url, "SIDEKIQ_OXIDE_LEASE" => "2", "SIDEKIQ_OXIDE_SAMPLE_INTERVAL" => "0.5")
    ENV.update("DATABASE_URL" => "sqlite3:#{@dir}/shop.sqlite3?timeout=30000", "SIDEKIQ_OXIDE_HISTORY" => "8")
    require File.join(APP, "config/environment")
    Order.with_connection do |connection|
      connection.create_table(:orders)
      Sidekiq::Oxide::Outbox.create_table(connection)
    end
    Sidekiq.logger.level = :warn
  end

  def start(*command, env: {})
    log = File.join(@dir, "#{@children.size}.log")
    Child.new("bundle", "exec", *command, env:, chdir: APP, log:).tap { |child| @children << child }
  end

  def start_worker(env = {})
    worker = start("sidekiq", env: TRACING.merge(env))
    puts "Worker #{worker.pid}: #{worker.await(/sidekiq-oxide \S+ is active.*/, 60)}"
    worker
  end

  def run_orders
    step "Charging #{ORDERS} orders"
    orders = Sidekiq::Oxide::JobWaiter.track { ChargeJob.perform_bulk((1..ORDERS).zip) }
    shown = 0
    result = orders.result(60) do |progress|
      print "#" * ((progress.finished_count * 40 / ORDERS) - shown)
      shown = progress.finished_count * 40 / ORDERS
    end
    puts " #{result.succeeded.size} succeeded, #{result.failed.size} failed"
    abort "Some orders did not finish" unless result.complete?
    Waiting.eventually { @redis.call("SCARD", "shop:receipts") == ORDERS }
    puts "#{ORDERS} receipts were sent through Active Job"
  end

  def kill_mid_job(victim)
    step "Killing a worker in the middle of a batch of three slow charges"
    orders = %w[A B C]
    Settlement.start(orders, 1.5)
    Waiting.eventually { @redis.call("HMGET", "shop:charging", *orders).all? }
    victim.kill
    puts "kill -9 #{victim.pid}"
    @port = Ports.take
    @survivor = start_worker("SIDEKIQ_OXIDE_METRICS_PORT" => @port.to_s, "SIDEKIQ_OXIDE_CRON_FILE" => "config/cron.yml")
    puts @survivor.await(/Recovered .*/)
    completion = @survivor.await(/Books closed.*/, 60)
    orders.each { |order| puts "Order #{order} was charged by worker #{@redis.call("HGET", "shop:charged", order)}" }
    puts "The batch called back. #{completion}"
  end

  def kill_at_commit
    step "Killing a web request just after its order has committed"
    request = start("ruby", File.expand_path("demo_checkout.rb", __dir__))
    abort request.log unless request.wait(60).signaled?
    Waiting.eventually { Sidekiq::Oxide.search(class: "ChargeJob", arg: "order-1234", state: :succeeded).any? }
    puts "Order 1234 was charged all the same, by worker #{@redis.call("HGET", "shop:charged", "order-1234")}"

    find = %w[find order-1234 --class ChargeJob]
    step "sidekiq-oxide #{find.join(" ")}"
    puts start("ruby", File.expand_path("../exe/sidekiq-oxide", __dir__), *find).tap(&:wait).log
  end

  def show_telemetry
    telemetry = DemoTelemetry.new(@survivor, @port)
    step "One job's trace"
    telemetry.print_trace
    step "Some of that worker's metrics"
    puts telemetry.metrics
  end
end

abort "Usage: bin/demo [--web]" unless (ARGV - ["--web"]).empty?
$stdout.sync = true
Dir.mktmpdir("oxide-demo") { |dir| Demo.new(dir).run(web: ARGV.include?("--web")) }
