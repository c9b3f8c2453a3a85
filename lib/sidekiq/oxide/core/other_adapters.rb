# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Tells each PushScope of the Active Jobs that an adapter other than Sidekiq's took, such as `:test` or
      # `:async`. No push is seen for those, so the block would look like a fan-out with nothing to do.
      module OtherAdapters
        EVENTS = /\Aenqueue(_at|_all)?\.active_job\z/
        # An inline job has finished by the time that the block ends.
        FOLLOWED = %w[ActiveJob::QueueAdapters::SidekiqAdapter ActiveJob::QueueAdapters::InlineAdapter].freeze

        @lock = Mutex.new

        class << self
          def watch
            return if @subscription || !defined?(::ActiveJob)

            @lock.synchronize do
              @subscription ||= ActiveSupport::Notifications.subscribe(EVENTS) { |*, payload| enqueued(payload) }
            end
          end

          private

          def enqueued(payload)
            scopes = PushScope.open
            return if scopes.empty? || payload[:aborted] || payload[:exception]

            adapter = payload[:adapter].class
            return if adapter.ancestors.map(&:name).intersect?(FOLLOWED)

            scopes.product(payload[:jobs] || [payload[:job]]) { |scope, job| scope.miss(job.job_id, adapter) }
          end
        end
      end
    end
  end
end
