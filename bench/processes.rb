# frozen_string_literal: true

require_relative "support/process_tree"
require_relative "support/suite"

# Workers that one `sidekiq` forks, against stock processes.
class Processes < Suite
  RAILS_APP = File.expand_path("support/shop.rb", __dir__)
  WORKERS = 4
  # Each is a ChargeJob, and then a ReceiptJob through Active Job.
  ORDERS = 10_000
  COMPUTING_JOBS = 400

  def shared_memory
    sides = pairs(few) do |oxide|
      pids = oxide ? [supervised_shop(WORKERS).pid] : Array.new(WORKERS) { shop(false).pid }
      await_events("boot", WORKERS, 120)
      (0...ORDERS).each_slice(1000) { |orders| push_raw(*orders.map { payload("ChargeJob", _1, queue: "payments") }, queue: "payments") }
      eventually(600) { redis.call("SCARD", "shop:receipts") == ORDERS }
      raise "a worker had no work" unless redis.call("HVALS", "shop:charged").uniq.size == WORKERS

      ProcessTree.new(pids).megabytes
    end
    compare("PSS of #{WORKERS} Rails workers after #{figure(ORDERS * 2)} jobs", "MB", *sides)
  end

  def two_processes
    sides = pairs do |oxide|
      oxide ? supervised_shop(2) : shop(false)
      await_events("boot", 1, 120)
      computing_rate(COMPUTING_JOBS / 4) # Warms YJIT up.
      computing_rate(COMPUTING_JOBS)
    end
    compare("Computing jobs: two Rails workers against one process", "jobs/s", *sides)
  end

  private

  def shop(oxide, env = {})
    env = { "SIDEKIQ_OXIDE_ENABLED" => oxide.to_s, "RUBY_DISABLE_WARMUP" => nil, **env }
    config = File.join(ROOT, "examples/rails_app/config/sidekiq.yml")
    spawn_child(RbConfig.ruby, SIDEKIQ, "-r", RAILS_APP, "-C", config, "-e", "production", env:)
  end

  def supervised_shop(workers) = shop(true, "SIDEKIQ_OXIDE_PROCESSES" => workers.to_s).tap { await_events("boot", workers, 120) }

  def computing_rate(count)
    before = events("computed").size
    began = Process.clock_gettime(Process::CLOCK_REALTIME)
    fill(count, payload("NotedComputing", 20, queue: "payments"), queues: %w[payments])
    count / (await_events("computed", before + count, 300).map { _1["at"] }.max - began)
  end
end
