# frozen_string_literal: true

require_relative "../telemetry"

module Sidekiq
  module Oxide
    module Doctor
      # Whether the workers' threads and memory suit their work, by the fleet's last hour.
      class LoadChecks
        # Less work than this says nothing of the usual load.
        LEAST_JOB_SECONDS = 60
        CROWDED_GVL = 0.3
        LARGE_WORKER_MEGABYTES = 1024
        FEWEST_TO_FORK = 3

        # `workers` are Sidekiq's records of the processes.
        def initialize(workers)
          @workers = workers
          @costs = Telemetry::ClassCosts.of_fleet["classes"]
          @settings = Core::Setup.configuration
        end

        def findings = [gvl_wait, large_workers, unshared_memory]

        private

        # The workers that lack the setting. They may have it from an environment that this process does not share.
        def without(setting) = @settings.public_send(setting) ? [] : @workers.reject { _1["oxide"]&.dig(setting) }

        def total(figure) = @costs.sum { _1[figure] }

        def dearest(figure) = @costs.select { _1[figure].positive? }.max_by { _1[figure] }&.fetch("class")

        def gvl_wait
          return if total("seconds") < LEAST_JOB_SECONDS
          return if (share = total("gvl_wait_seconds") / total("seconds")) < CROWDED_GVL

          fewer = "Set max_concurrency, or use fewer threads. " if without("max_concurrency").any?
          Finding.advice("gvl_wait", "Jobs spent #{(share * 100).round}% of their time waiting for the GVL, so more " \
                                     "threads only slow them. #{dearest("cpu_seconds")} computes the most.",
                         "#{fewer}For more work, add processes.")
        end

        def large_workers
          megabytes = without("max_memory").map { _1["rss"].to_i / 1024 }.max.to_i
          return if megabytes < LARGE_WORKER_MEGABYTES

          culprit = dearest("memory_growth_bytes")&.then { " #{_1} has added the most." }
          Finding.advice("memory", "A worker takes #{Core::Readable.number(megabytes)} MB.#{culprit}",
                         "Set max_memory, which replaces such a worker between jobs.")
        end

        def unshared_memory
          (host, _queues), count = without("refork_after").map { [_1["hostname"], _1.queues] }.tally.max_by(&:last)
          return if count.to_i < FEWEST_TO_FORK

          Finding.advice("memory", "#{host} runs #{count} like workers, and without refork_after each has its own " \
                                   "copy of the warm app.",
                         "Set refork_after. It shares the memory of the workers that `processes` starts.")
        end
      end
    end
  end
end
