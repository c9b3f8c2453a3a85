# frozen_string_literal: true

require_relative "../plugins/sidekiq_batch"

module Sidekiq
  module Oxide
    class Batch
      # The instance methods of every `Sidekiq::Job` and Active Job. Each gives way to a method of its name that
      # the job would have without this gem.
      module JobMethods
        class << self
          def install = Job::Options.include(self)

          # The names that mean another gem's method.
          def displaced
            job_class = Class.new { include Job }
            %i[bid batch valid_within_batch?].select { |name| Core::Compat.definitions(job_class, name).size > 1 }
          end

          # Whether the method that ours hides is the one to answer.
          def inherited_wins?(job, name)
            return true unless Membership.current

            hidden = Core::Compat.definitions(job.class, name).drop_while { _1.owner != self }[1]
            !Plugins::SidekiqBatch.owns?(hidden)
          end

          # As under `delegate_missing_to`.
          def delegated?(job, name) = !Membership.current && job.__send__(:respond_to_missing?, name, false)
        end

        # @return [String, nil] the id of the job's batch
        def bid(...)
          return super if defined?(super) && JobMethods.inherited_wins?(self, :bid)
          return method_missing(:bid, ...) if JobMethods.delegated?(self, :bid)

          @oxide_bid || Membership.current&.first
        end

        # Sidekiq calls this for a job that it runs inline, if the job has {#bid}.
        def bid=(bid)
          defined?(super) ? super : @oxide_bid = bid
        end

        # @return [Batch, nil] the job's batch, to which `jobs` adds more
        # @raise [Batch::NoSuchBatch] if it was deleted
        def batch(...)
          return super if defined?(super) && JobMethods.inherited_wins?(self, :batch)
          return method_missing(:batch, ...) if JobMethods.delegated?(self, :batch)

          own_bid = @oxide_bid || Membership.current&.first
          @oxide_batch ||= Batch.new(own_bid) if own_bid
        end

        # False once the job, its batch or an ancestor was invalidated or deleted. Outside a batch it is true.
        def valid_within_batch?(...)
          return super if defined?(super) && JobMethods.inherited_wins?(self, :valid_within_batch?)

          own_bid, jid = Membership.current
          own_bid.nil? || Store.valid?(own_bid, jid)
        end
      end
    end
  end
end
