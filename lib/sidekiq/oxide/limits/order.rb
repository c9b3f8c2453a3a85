# frozen_string_literal: true

require "digest"
require "securerandom"

module Sidekiq
  module Oxide
    module Limits
      # `sidekiq_limit ordered: true`. The lines are in Redis, and `src/features/limits/order/` keeps them. This makes
      # the mark by which a job joins its line, and tells the line how each attempt has ended.
      module Order
        KEY = "oxide_order"
        # Begins the name of a line, whose semaphore follows.
        LINE = "~|"
        # In place of a mark, for a job whose keys must be found on its thread.
        UNSORTED = "?~"
        ID = /\A[\w-]{1,64}\z/

        class << self
          def ties = [KEY]

          def job_fields = [KEY]

          def on_end(job, outcome, next_run)
            mark = job[KEY]
            return unless mark.is_a?(String)

            ending = outcome == :succeeded ? "done" : ending_of(job, outcome, next_run)
            warn_of_stop(mark, job["queue"]) if ending == "died"
            [[:order, mark, ending]]
          end

          # What Redis takes for a job that is to wait in this place.
          def mark(job, limit, place) = "#{id_of(job) || new_id(job)} #{limit.on_death} #{place}"

          def id_of(job) = (job[KEY][/\A[\w-]{1,64}(?= )/] if job[KEY].is_a?(String))

          # The place of a job that has come from this wait list. Without a line, it is no head.
          def place_of(job, list)
            place = job[KEY].split(" ", 3)[2] if job[KEY].is_a?(String)
            place&.start_with?("#{list} ") ? place : list
          end

          private

          # An Active Job's stays the same through `retry_on`, as an operator would look for it.
          def new_id(job)
            id = Core::ActiveJobSupport.id(job) || job["jid"]
            id.is_a?(String) && ID.match?(id.b) ? id : SecureRandom.hex(12)
          end

          # Without a next run, a job that has `:continued` has left its work to another.
          def ending_of(job, outcome, next_run)
            return "done" if outcome == :cancelled
            return "#{next_run.to_f} #{job["retry_queue"] || job["queue"]}" if outcome == :retried
            return "#{next_run.to_f} #{job["queue"]}" if next_run || (outcome in :returned | :abandoned)

            (outcome in :dead | :discarded) ? "died" : "done"
          end

          def warn_of_stop(mark, queue)
            _id, on_death, _list, line = mark.split
            return unless on_death == "stop" && line

            limit, _period, key = line.delete_prefix(LINE).split("/")
            key = text_of(key, line, queue) || key if key&.start_with?("#")
            Core::Report.warn("the job has died, so its key #{[limit, *key].join("/")} stops until it is retried or " \
                              "skipped; see `sidekiq-oxide keys`")
          end

          # What a digest stands for, on one line. Redis has no text of an encrypted class's key.
          def text_of(digest, line, queue)
            text = Sidekiq.redis do |redis|
              redis.call("HGET", "#{Native::Keys::KEY_NOTES_PREFIX}#{queue}", "text:#{digest}") ||
                redis.call("HGET", Native::Keys::WAITING_KEY_TEXTS, line)
            end
            text&.gsub(/[[:cntrl:]]/, " ")
          rescue StandardError
            # The job's end must be settled whatever becomes of its warning.
            nil
          end
        end
      end
    end
  end
end
