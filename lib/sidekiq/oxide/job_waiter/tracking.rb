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

        class << self
          def around(tracker, &)
            Core::PushScope.within(tracker) { Core::PushScope.around(METHOD, &) }
          ensure
            tracker.close
          end

          # A job that is pushed again keeps its earlier waiters.
          def mark(push)
            trackers = Core::PushScope.open.grep(Tracker)
            return if trackers.empty?

            STORE.current.check_pool(push.pool)
            push.jobs.each do |job|
              jid, *keys = job[KEY] || job["jid"]
              job[KEY] = [jid.to_s, *(keys.last(MOST_EARLIER_WAITERS) | trackers.map(&:key))]
            end
            push.listeners.concat(trackers.map(&:listener))
          end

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
