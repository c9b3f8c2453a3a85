# frozen_string_literal: true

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

            Deferral.beneath(self.class, :raw_enqueue, ::ActiveJob::EnqueueAfterTransactionCommit).bind_call(self)
          end
        end

        # For the module by which newer versions of Rails put off a bulk push too.
        module Bulk
          def perform_all_later(*jobs)
            return super unless Deferral.skipped?

            ours, others = jobs.flatten.partition { Deferral.for_sidekiq?(_1) }
            deferring = ::ActiveJob::EnqueueAfterTransactionCommit::ActiveJobMethods
            Deferral.beneath(singleton_class, :perform_all_later, deferring).bind_call(self, ours) if ours.any?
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
