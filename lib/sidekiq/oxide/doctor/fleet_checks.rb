# frozen_string_literal: true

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
        end

        def findings = [stock_workers, displaced_workers, unserved_queues, unrecovered, set_aside, overdue_cron]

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
          queues = @status["queues"].select { (_1["size"].to_i + _1["waiting_for_turn"].to_i).positive? }
          names = queues.map { _1["name"] }.reject { @fetches.serve?(_1) }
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
          queues = QueuedJobs.all.select { @fetches.serve?(_1.name) && @fetches.holding_classes_of(_1.name).empty? }
          names = queues.select { _1.set_aside_size.positive? }.map(&:name)
          return if names.empty?

          Finding.loss("stranded", "Jobs wait for a limit, a turn or a paused class where no worker of their queue " \
                                   "looks: #{list(names)}.",
                       "Start a worker with the gem on those queues, or run `sidekiq-oxide release`.")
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
