# frozen_string_literal: true

require_relative "savepoint"

module Sidekiq
  module Oxide
    module Outbox
      # Sidekiq's `transactional_push!` and Active Job can put a push off until after the commit, where a crash loses
      # it. With the outbox, such a push is made at once, so that it becomes a row.
      module Deferral
        # For Sidekiq::TransactionAwareClient, which pushes at once when this is true.
        module Client
          def batching? = super || Deferral.skipped?
        end

        # For ActiveJob::EnqueueAfterTransactionCommit.
        module Job
          private

          def raw_enqueue
            return super unless Deferral.skipped? && Deferral.for_sidekiq?(self)

            push = Deferral.beneath(self.class, :raw_enqueue, ::ActiveJob::EnqueueAfterTransactionCommit)
            self.successfully_enqueued = true
            Deferral.once_saved(arguments) do
              self.successfully_enqueued = false
              push.bind_call(self)
            end
          end
        end

        # For the module by which newer versions of Rails put off a bulk push too.
        module Bulk
          def perform_all_later(*jobs)
            return super unless Deferral.skipped?

            ours, others = jobs.flatten.partition { Deferral.for_sidekiq?(_1) }
            deferring = ::ActiveJob::EnqueueAfterTransactionCommit::ActiveJobMethods
            push = Deferral.beneath(singleton_class, :perform_all_later, deferring)
            Deferral.once_saved(ours.map(&:arguments)) { push.bind_call(self, ours) } if ours.any?
            super(others)
          end
        end

        class << self
          def install
            return if @installed

            require "sidekiq/transaction_aware_client"
            Core::Patches.apply(Sidekiq::TransactionAwareClient, Client)
            # The app may load Active Job after this gem.
            require "active_support/lazy_load_hooks"
            ActiveSupport.on_load(:active_job) { Deferral.install_in_active_job }
            @installed = true
          rescue LoadError
            # A worker names the lack of Active Record at boot, and the `sidekiq-oxide` command needs none.
          end

          def install_in_active_job
            return unless ::ActiveJob.const_defined?(:EnqueueAfterTransactionCommit, false)

            deferring = ::ActiveJob::EnqueueAfterTransactionCommit
            Core::Patches.apply(deferring, Job)
            Core::Patches.apply(deferring::ActiveJobMethods, Bulk) if deferring.const_defined?(:ActiveJobMethods, false)
          end

          # Sidekiq::Testing has no rows, and sees a job when it always has. Only a `jobs` block cannot wait there.
          def skipped? = Outbox.transactions.any? && (Core::Push::SINKS.current.redis? || Core::PushScope.any_open?)

          def for_sidekiq?(job)
            adapters = ::ActiveJob::QueueAdapters
            adapters.const_defined?(:SidekiqAdapter, false) && job.queue_adapter.is_a?(adapters::SidekiqAdapter)
          end

          # Rails' deferral lets a job take a record that has no id yet, as in `before_create`. Such a push waits
          # until just before the commit.
          def once_saved(arguments, &push)
            return yield unless unsaved?(arguments)

            scopes = Core::PushScope.open
            Savepoint.before_commit(Outbox.transaction) do
              next push.call if scopes.none?(&:closed?)

              raise Error, "An Active Job whose record is unsaved is pushed only at the commit, and so would miss " \
                           "the jobs block that it was in. Save the record before you push the job"
            end
          end

          def unsaved?(value)
            case value
            when Array then value.any? { unsaved?(_1) }
            when Hash then unsaved?(value.values)
            when ::ActiveRecord::Base then value.new_record? && Array(value.id).none?
            else false
            end
          end

          # The method to which that module's would go on.
          # The ancestors are read, as `super_method` stops at an alias.
          def beneath(owner, name, deferring)
            later = owner.ancestors.drop_while { _1 != deferring }.drop(1)
            home = later.find { _1.method_defined?(name, false) || _1.private_method_defined?(name, false) }
            Core::Compat.definitions(home, name).find { _1.owner == home }
          end
        end
      end
      private_constant :Deferral
    end
  end
end
