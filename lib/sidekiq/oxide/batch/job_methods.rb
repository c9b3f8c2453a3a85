# frozen_string_literal: true

module Sidekiq
  module Oxide
    # The instance methods of every `Sidekiq::Job` and Active Job. Each gives way to an inherited method of its name.
    module BatchJobMethods
      NAMES = %i[bid batch valid_within_batch?].freeze

      class << self
        def install = Job::Options.include(self)

        # The names that mean another gem's method.
        def displaced
          job_class = Class.new { include Job }
          NAMES.select { |name| Compat.definitions(job_class, name).size > 1 }
        end
      end

      # @return [String, nil] the id of the job's batch
      def bid(...) = defined?(super) ? super : @oxide_bid || BatchMembership.current&.first

      # Sidekiq calls this for a job that it runs inline, if the job has {#bid}.
      def bid=(bid)
        defined?(super) ? super : @oxide_bid = bid
      end

      # @return [Batch, nil] the job's batch, to which `jobs` adds more
      def batch(...)
        return super if defined?(super)

        own_bid = @oxide_bid || BatchMembership.current&.first
        Batch.new(own_bid) if own_bid
      end

      # False once the job, its batch or an ancestor was invalidated or deleted. Outside a batch it is true.
      def valid_within_batch?(...)
        return super if defined?(super)

        own_bid, jid = BatchMembership.current
        own_bid.nil? || BatchStore.valid?(own_bid, jid)
      end
    end
    private_constant :BatchJobMethods
  end
end
