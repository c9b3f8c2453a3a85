# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Pausing
      # The workers that Sidekiq lists, and whether the fetch of each obeys pauses and cancellations.
      class WorkerFetches
        MOST_NAMED = 10

        # `process` is Sidekiq's record of it. Only a worker that runs the gem has a lease.
        Worker = Struct.new(:process, :has_lease, :own_fetch)

        class << self
          # The identities, for a message.
          def list(identities)
            more = " and #{identities.size - MOST_NAMED} more" if identities.size > MOST_NAMED
            "#{identities.first(MOST_NAMED).map(&:inspect).join(", ")}#{more}"
          end

          def read
            leases, reports, recovered = read_own_records
            listed_processes.filter_map do |process|
              has_lease = leases.include?(process.identity)
              # Sidekiq lists a process for a minute after it has crashed, and also one that is on its way out.
              next if !has_lease && (process["oxide"] || recovered.include?(process.identity))

              Worker.new(process, has_lease, has_lease && own_fetch?(reports[process.identity]))
            end
          end

          private

          # An operator needs the status and pauses most when Sidekiq's own records are damaged.
          def listed_processes
            Sidekiq::ProcessSet.new(false).to_a
          rescue RedisClient::CommandError, JSON::ParserError
            []
          end

          def read_own_records
            leases, reports, recovered = Sidekiq.redis do |redis|
              redis.pipelined do |all|
                all.call("ZRANGE", Native::Keys::LEASES, 0, -1)
                all.call("HGETALL", Native::Keys::PROCESSES)
                all.call("ZRANGEBYSCORE", Native::Keys::RECOVERED, (Time.now.to_i - 600) * 1000, "+inf")
              end
            end
            [leases.to_set { identity_of(_1) }, reports.transform_keys { identity_of(_1) },
             recovered.to_set { identity_of(_1) }]
          end

          # Sidekiq's name for the owner of a lease, to which Boot.unique may have added a suffix.
          def identity_of(owner) = owner.sub(/:\h{8}\z/, "")

          # A process has no report in the moment between taking its lease and first renewing it.
          def own_fetch?(report) = report.nil? || JSON.parse(report)["own_fetch"] == true
        end

        def initialize
          @workers = STORE.current.workers
        end

        def serve?(queue) = taking_jobs(queue).any?

        def ignoring_queue(queue) = identities(taking_jobs(queue).reject(&:own_fetch))

        def without_own_fetch = identities(taking_jobs.reject(&:own_fetch))

        def holding_classes_of(queue) = identities(taking_jobs(queue).select(&:own_fetch))

        # Those that do not run the gem, as the status shows them.
        def stock_workers
          @workers.reject(&:has_lease).map(&:process).map do |process|
            { "identity" => process.identity, "queues" => process.queues.to_a, "running" => process["busy"],
              "quiet" => process.stopping?, "heartbeat_age" => [Time.now.to_f - process["beat"], 0.0].max }
          end
        end

        private

        def taking_jobs(queue = nil)
          @workers.select { !_1.process.stopping? && (queue.nil? || _1.process.queues&.include?(queue)) }
        end

        def identities(workers) = workers.map { _1.process.identity }
      end
    end
  end
end
