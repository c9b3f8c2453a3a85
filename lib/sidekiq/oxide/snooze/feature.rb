# frozen_string_literal: true

require_relative "../limits"
require_relative "../snooze"

module Sidekiq
  module Oxide
    class Snooze
      # Has the key of a job that snoozes wait too. The job itself is put off as one that a Limiter refuses.
      #
      # @api private
      module Feature
        class << self
          # The job still has its slots, so no other can take them first.
          def on_refusal(execution, error)
            snooze_key(execution, error) if error.is_a?(Snooze) && error.key && execution.own_fetch?
          end

          # A job that has snoozed too often fails, but its key was still asked to wait.
          def on_error(execution, error) = on_refusal(execution, error).then { false }

          private

          def snooze_key(execution, snooze)
            limit = Limits::Rules.of(execution.job_class).limit_for_snooze(snooze.key)
            return warn_of_no_limit(execution, snooze) unless limit
            # An ordered key always waits for its head.
            return if limit.ordered? || snooze.seconds.zero?

            list = Native::Limits.wait_list(execution.server.fetcher, execution.token)
            semaphore = limit.semaphore_in(list.to_s)
            Limits::SnoozedKeys.add(semaphore, snooze.seconds) if semaphore
          rescue *REDIS_ERRORS => e
            Core::Report.warn("Redis was not told to snooze the job's key, so only the job waits (#{e.class})")
          end

          def warn_of_no_limit(execution, snooze)
            lacking = snooze.key == true ? "sidekiq_limit" : "limit named #{snooze.key.inspect[0, 100]}"
            Core::Report.warn("#{Core::Payload.class_name(execution.job_hash)} has no #{lacking}, so its Snooze puts " \
                              "off only the job, and no key")
          end
        end
      end
    end
  end
end
