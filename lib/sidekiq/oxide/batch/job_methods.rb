# frozen_string_literal: true

require_relative "../plugins/sidekiq_batch"

module Sidekiq
  module Oxide
    # The instance methods of every `Sidekiq::Job` and Active Job. Each gives way to a method of its name that
    # the job would have without this gem.
    module BatchJobMethods
      NAMES = %i[bid batch valid_within_batch?].freeze

      class << self
        def install = Job::Options.include(self)

        # The names that mean another gem's method.
        def displaced
          job_class = Class.new { include Job }
          NAMES.select { |name| Compat.definitions(job_class, name).size > 1 }
        end

        # Whether the method that ours hides is the one to answer.
        def inherited_wins?(job, name)
          return true unless BatchMembership.current

          hidden = Compat.definitions(job.class, name).drop_while { _1.owner != self }[1]
          !SidekiqBatch.owns?(hidden)
        end

        # As under `delegate_missing_to`.
        def delegated?(job, name) = !BatchMembership.current && job.__send__(:respond_to_missing?, name, false)
      end

      # @return [String, nil] the id of the job's batch
      def bid(...)
        return super if defined?(super) && BatchJobMethods.inherited_wins?(self, :bid)
        return method_missing(:bid, ...) if BatchJobMethods.delegated?(self, :bid)

        @oxide_bid || BatchMembership.current&.first
      end

      # Sidekiq calls this for a job that it runs inline, if the job has {#bid}.
      def bid=(bid)
        defined?(super) ? super : @oxide_bid = bid
      end

      # @return [Batch, nil] the job's batch, to which `jobs` adds more
      # @raise [Batch::NoSuchBatch] if it was deleted
      def batch(...)
        return super if defined?(super) && BatchJobMethods.inherited_wins?(self, :batch)
        return method_missing(:batch, ...) if BatchJobMethods.delegated?(self, :batch)

        own_bid = @oxide_bid || BatchMembership.current&.first
        @oxide_batch ||= Batch.new(own_bid) if own_bid
      end

      # False once the job, its batch or an ancestor was invalidated or deleted. Outside a batch it is true.
      def valid_within_batch?(...)
        return super if defined?(super) && BatchJobMethods.inherited_wins?(self, :valid_within_batch?)

        own_bid, jid = BatchMembership.current
        own_bid.nil? || BatchStore.valid?(own_bid, jid)
      end
    end
    private_constant :BatchJobMethods
  end
end
