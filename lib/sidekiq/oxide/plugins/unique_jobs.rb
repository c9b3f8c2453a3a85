# frozen_string_literal: true

module Sidekiq
  module Oxide
    # sidekiq-unique-jobs drops an `until_and_while_executing` job whose queue lock it cannot release.
    # A recovered job released that lock in its first run, and still holds the run lock.
    module UniqueJobs
      def self.install
        return unless defined?(SidekiqUniqueJobs::Lock::UntilAndWhileExecuting)

        lock = SidekiqUniqueJobs::Lock::UntilAndWhileExecuting
        lock.prepend(self) if %i[runtime_lock ensure_relocked].all? { lock.private_method_defined?(_1) }
      end

      def execute(&job)
        return super unless runtime_lock.locksmith.locked?

        ensure_relocked { runtime_lock.execute(&job) }
      end
    end
    private_constant :UniqueJobs
  end
end
