# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Pausing
      # The workers that are taking jobs now, and whether the fetch of each obeys pauses and cancellations.
      class WorkerFetches
        LEASES = Native::Keys::LEASES
        REPORTS = Native::Keys::PROCESSES
        RECOVERED = Native::Keys::RECOVERED
        MOST_NAMED = 10

        Worker = Struct.new(:identity, :queues, :own_fetch)

        # The identities, for a message.
        def self.list(identities)
          more = " and #{identities.size - MOST_NAMED} more" if identities.size > MOST_NAMED
          "#{identities.first(MOST_NAMED).map(&:inspect).join(", ")}#{more}"
        end

        def initialize
          @workers = Core::Setup.testing? ? [] : read.sort_by(&:identity)
        end

        def serve?(queue) = serving(queue).any?

        def ignoring_queue(queue) = serving(queue).reject(&:own_fetch).map(&:identity)

        def without_own_fetch = @workers.reject(&:own_fetch).map(&:identity)

        def holding_classes_of(queue) = serving(queue).select(&:own_fetch).map(&:identity)

        private

        def serving(queue) = @workers.select { _1.queues.include?(queue) }

        def read
          leases, reports, recovered = read_own_records
          Sidekiq::ProcessSet.new(false).reject(&:stopping?).filter_map do |process|
            has_lease = leases.include?(process.identity)
            # Sidekiq lists a process for a minute after it has crashed.
            next if !has_lease && recovered.include?(process.identity)

            Worker.new(process.identity, process.queues.to_a, has_lease && own_fetch?(reports[process.identity]))
          end
        end

        def read_own_records
          leases, reports, recovered = Sidekiq.redis do |redis|
            redis.pipelined do |all|
              all.call("ZRANGE", LEASES, 0, -1)
              all.call("HGETALL", REPORTS)
              all.call("ZRANGEBYSCORE", RECOVERED, (Time.now.to_i - 600) * 1000, "+inf")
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
    end
  end
end
