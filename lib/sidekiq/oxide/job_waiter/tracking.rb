# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Marks each job that a `track` block pushes with `[jid, *keys]`, and says what those keys are told when it ends.
    module Tracking
      KEY = "oxide_waiter"
      SUCCEEDED = "s"
      FAILED = "f"
      # A job with any other outcome is not over. One that stopped early and pushed no successor has done all
      # that it will.
      NOTICES = { succeeded: SUCCEEDED, continued: SUCCEEDED, skipped: FAILED, dead: FAILED, discarded: FAILED }.freeze
      MOST_EARLIER_WAITERS = 10
      NONE = [].freeze

      class << self
        # Fiber storage reaches the threads that the block starts. They may outlive it, so its scope is emptied.
        def around(tracker)
          refuse_untrackable
          install
          outer = Fiber[:oxide_trackers]
          scope = Fiber[:oxide_trackers] = [*open_trackers, tracker]
          yield
        ensure
          Fiber[:oxide_trackers] = outer if scope&.clear
        end

        def open_trackers = Fiber[:oxide_trackers] || NONE

        # Before the jobs are written. A job that is pushed again keeps its earlier waiters.
        def mark(jobs, trackers, pool)
          refuse_other_redis(pool) unless Setup.testing?
          jobs.each do |job|
            jid, *keys = job[KEY] || job["jid"]
            job[KEY] = [jid.to_s, *(keys.last(MOST_EARLIER_WAITERS) | trackers.map(&:key))]
          end
        end

        # After they are written.
        def follow(jobs, trackers) = trackers.each { |tracker| jobs.each { |job| tracker.add(job[KEY].first) } }

        # The effects that tell the job's waiters of its outcome.
        def notices(job, outcome)
          jid, *keys = job[KEY]
          notice = NOTICES[outcome] or return
          keys.filter_map { |key| [:notice, key, "#{notice}:#{jid}"] if JobWaiter.key?(key) }
        end

        private

        def install
          Patches.install_in_client
          return unless Setup.testing?

          Patches.install_over_testing
          ActiveJobSupport.install
          ServerMiddleware.install_for_testing
        end

        def refuse_untrackable
          raise Error, "JobWaiter.track needs sidekiq-oxide to be enabled" unless Setup.configuration.enabled
          return unless in_transaction?

          raise Error, "JobWaiter.track cannot run inside a database transaction, where a push may be put off " \
                       "until the commit. Open the transaction inside the block instead"
        end

        def refuse_other_redis(pool)
          own = Compat.own_redis_pool(Sidekiq.default_configuration)
          return if [pool, own].uniq.map { |each| each.with { |redis| redis.config.server_url } }.uniq.one?

          raise Error, "JobWaiter.track cannot follow a job that is pushed to another Redis"
        end

        def in_transaction?
          return ActiveRecord.all_open_transactions.any? if defined?(ActiveRecord.all_open_transactions)

          defined?(AfterCommitEverywhere) && AfterCommitEverywhere.in_transaction?
        end
      end
    end
    private_constant :Tracking
  end
end
