# frozen_string_literal: true

require_relative "mark"

module Sidekiq
  module Oxide
    module Debounce
      # Keeps a fetched job from running beside a twin, or after a later one.
      module Turn
        OVERTAKEN = Core::RedisScript.new("debounce/overtaken")
        # The twin's end brings the last push back at once. This is for any other, and for a twin that crashes.
        RECHECK_SECONDS = 5

        class << self
          # False if the attempt has ended.
          def take(execution)
            mark = execution.job_hash[Mark::KEY].to_s
            return true if Native::Debounce.take_turn(execution.server.fetcher, execution.token, mark)
            return execution.give_up([[:behind_run, Time.now.to_f + RECHECK_SECONDS, mark]]) unless overtaken?(mark)

            Core::Report.info("the job is dropped, because a later debounced push does its work")
            execution.finish(:continued)
            false
          end

          private

          def overtaken?(mark)
            OVERTAKEN.call(mark:) == 1
          rescue *REDIS_ERRORS
            false
          end
        end
      end
    end
  end
end
