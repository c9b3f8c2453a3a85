# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Marks each job that a `track` block pushes with `[jid, *keys]`, and tells those keys how it ended.
    module Tracking
      SUCCEEDED = "s"
      FAILED = "f"
      MOST_EARLIER_WAITERS = 10

      # Client middleware cannot tell whether a job reached Redis: it may yet be cancelled, refused or run inline.
      module Client
        private

        def raw_push(jobs)
          trackers = Tracking.open_trackers
          attempt = Attempt.current
          return super if trackers.empty? && !attempt

          jobs.each { |job| attempt&.hand_over(job, Attempt::WAITER) }
          Tracking.mark(jobs, trackers, redis_pool) if trackers.any?
          super.tap do
            trackers.product(jobs) { |tracker, job| tracker.add(job[Attempt::WAITER].first) }
            jobs.each { |job| attempt&.note_push(job) }
          end
        end
      end

      # Finishes jobs under Sidekiq::Testing, where a job that raises is not retried.
      class TestingMiddleware
        def call(_instance, job, _queue, &)
          attempt = Attempt.new(job)
          attempt.run(&).tap { Tracking.finish(job, attempt.verdict) }
        rescue StandardError
          Tracking.finish(job, false)
          raise
        end
      end

      class << self
        def install
          Sidekiq::Client.prepend(Client)
          Attempt.watch_active_job
          return unless Setup.testing? && !Testing.server_middleware.exists?(TestingMiddleware)

          Testing.server_middleware.prepend(TestingMiddleware)
        end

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

        def open_trackers = Fiber[:oxide_trackers] || []

        # A job that is pushed again keeps its earlier waiters.
        def mark(jobs, trackers, pool)
          refuse_other_redis(pool) unless Setup.testing?
          jobs.each do |job|
            jid, *keys = job[Attempt::WAITER] || job["jid"]
            job[Attempt::WAITER] = [jid.to_s, *(keys.last(MOST_EARLIER_WAITERS) | trackers.map(&:key))]
          end
        end

        # `succeeded` is nil for a job that goes on.
        def finish(job, succeeded)
          jid, *keys = job[Attempt::WAITER]
          return if succeeded.nil? || keys.empty?

          notifier = Setup.testing? ? JobWaiter : Instance.current.server&.worker
          keys.each { |key| notifier&.notify(key, "#{succeeded ? SUCCEEDED : FAILED}:#{jid}") if JobWaiter.key?(key) }
        end

        private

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
