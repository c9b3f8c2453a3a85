# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      # Returns the jobs that wait for a limit or a turn to their queues.
      class Release
        # Yields a line for each queue.
        def run
          taken_back, queues = WaitingJobs.queues.partition do |queue|
            diverting.positive? && !Oxide.paused.include?(queue)
          end
          queues.each { |queue| yield "Returned #{WaitingJobs.release(queue)} jobs to #{queue}" }
          yield "No job is waiting" if queues.empty? && taken_back.empty?
          return if taken_back.empty?

          raise Error, "#{diverting} running workers have limits or fair keys, and would take the jobs back out " \
                       "of order. Stop or quiet them, or pause #{taken_back.join(", ")}"
        end

        private

        def diverting = @diverting ||= Instance.current.status["processes"].count { _1["alive"] && _1["diverts"] }
      end
    end
  end
end
