# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Running
      # Where a job's thread is now, short enough for a log line or for an answer from each of a fleet's threads.
      module Backtrace
        CALLER_OF_PERFORM = %r{/sidekiq/processor\.rb:\d+:in .*execute_job}
        INNERMOST_LINES = 60
        OUTERMOST_LINES = 20
        LINE_BYTES = 500

        class << self
          # Inside `perform`, the frames of Sidekiq and of the middleware are left out.
          def of(thread)
            lines = thread&.backtrace || []
            lines = lines.first(lines.index { |line| line.b.match?(CALLER_OF_PERFORM) } || lines.size)
            shortened(lines).map { |line| line.byteslice(0, LINE_BYTES).force_encoding("UTF-8").scrub }
          end

          private

          def shortened(lines)
            left_out = lines.size - INNERMOST_LINES - OUTERMOST_LINES
            return lines if left_out <= 1

            [*lines.first(INNERMOST_LINES), "(#{left_out} more lines)", *lines.last(OUTERMOST_LINES)]
          end
        end
      end
    end
  end
end
