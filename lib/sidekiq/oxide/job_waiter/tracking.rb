# frozen_string_literal: true

require_relative "../core/push_scope"

module Sidekiq
  module Oxide
    class JobWaiter
      # Marks each job that a `track` block pushes with `[jid, *keys]`, and says what those keys are told when it ends.
      module Tracking
        KEY = "oxide_waiter"
        METHOD = "JobWaiter.track"
        SUCCEEDED = "s"
        FAILED = "f"
        # A job with any other outcome is not over. One that stopped early and pushed no successor has done all
        # that it will.
        NOTICES = { succeeded: SUCCEEDED, continued: SUCCEEDED,
                    skipped: FAILED, dead: FAILED, discarded: FAILED, cancelled: FAILED }.freeze
        MOST_EARLIER_WAITERS = 10
        NONE = [].freeze

        class << self
          # Fiber storage reaches the threads that the block starts. They may outlive it, so its tracker is closed.
          def around(tracker, &)
            outer = Fiber[:oxide_trackers]
            Fiber[:oxide_trackers] = [*outer&.reject(&:closed?), tracker]
            Core::PushScope.around(METHOD, &)
          ensure
            tracker.close
            Fiber[:oxide_trackers] = outer
          end

          def open_trackers = Fiber[:oxide_trackers]&.reject(&:closed?)&.map(&:for_this_thread) || NONE

          # Before the jobs are written. A job that is pushed again keeps its earlier waiters.
          def mark(jobs, trackers, pool)
            own = Core::Compat.own_redis_pool(Sidekiq.default_configuration)
            Core::PushScope.refuse_other_redis(METHOD, pool, own) unless Core::Setup.testing?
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
        end
      end
    end
  end
end
