# frozen_string_literal: true

require_relative "../limits/order/waiting_key"
require_relative "../pausing"
require_relative "../queued_jobs"

module Sidekiq
  module Oxide
    module Doctor
      # Whether every job has a worker that will run it, and bring it back after a crash.
      class FleetChecks
        def initialize(status)
          @status = status
          @fetches = Pausing::WorkerFetches.new
          @alive, @dead = status["processes"].partition { _1["alive"] }
          @with_jobs_aside = QueuedJobs.all.select { _1.set_aside_size.positive? }.map(&:name)
        end

        def findings
          [stock_workers, displaced_workers, unserved_queues, unrecovered, set_aside, stopped_keys, overdue_cron]
        end

        private

        def list(names) = Pausing::WorkerFetches.list(names)

        def stock = @status["stock_workers"].map { _1["identity"] }

        def stock_workers
          return if stock.empty?

          Finding.loss("stock_workers", "These workers do not run the gem, so a crash loses their running jobs: " \
                                        "#{list(stock)}.", "Load sidekiq-oxide in them, with `enabled` true.")
        end

        def displaced_workers
          displaced = @fetches.without_own_fetch - stock
          return if displaced.empty?

          Finding.loss("displaced", "Another gem fetches the jobs of these workers, so this one cannot recover, " \
                                    "limit or pause them: #{list(displaced)}.",
                       "Remove the gem that their boot warning names, and use sidekiq_limit for its limits.")
        end

        def unserved_queues
          listed = @status["queues"].select { _1["size"].to_i.positive? }.map { _1["name"] }
          names = (listed | @with_jobs_aside).reject { @fetches.serve?(_1) }
          return if names.empty?

          Finding.advice("unserved_queues", "These queues have jobs, and no worker takes from them: #{list(names)}.",
                         "Add them to a worker's queues, or correct the name where the jobs are pushed.")
        end

        # Any live process would recover them within seconds.
        def unrecovered
          count = @dead.sum { _1["jobs"] }
          return if count.zero? || @alive.any?

          Finding.loss("stranded", "Dead workers left #{Core::Readable.count(count, "job")}, and no process with " \
                                   "the gem runs to bring them back.", "Start one, or run `sidekiq-oxide recover`.")
        end

        def set_aside
          names = @with_jobs_aside.select { @fetches.serve?(_1) && @fetches.holding_classes_of(_1).empty? }
          return if names.empty?

          Finding.loss("stranded", "Jobs wait for a limit, a turn or a paused class where no worker of their queue " \
                                   "looks: #{list(names)}.",
                       "Start a worker with the gem on those queues, or run `sidekiq-oxide release`.")
        end

        def stopped_keys
          count = Limits::Order::WaitingKey.stopped_count
          return if count.zero?

          Finding.advice("stopped_keys", "A dead job has stopped #{Core::Readable.count(count, "ordered key")}, and " \
                                         "the jobs behind it wait for you.",
                         "`sidekiq-oxide keys` lists them, and retries or skips that job.")
        end

        def overdue_cron
          names = @status["cron"].select { %w[overdue failing].include?(_1["state"]) }.map { _1["name"] }
          return if names.empty?

          Finding.advice("cron", "These cron entries are not being pushed: #{list(names)}.",
                         "Run a worker that has them; `sidekiq-oxide status` shows each one's state.")
        end
      end
    end
  end
end
