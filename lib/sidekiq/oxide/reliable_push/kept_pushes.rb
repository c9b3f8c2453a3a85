# frozen_string_literal: true

require_relative "../core/part"

module Sidekiq
  module Oxide
    module ReliablePush
      # Puts off a job's ack while only memory has a job that it pushed. If the process dies meanwhile, the job is still
      # in the working set, so it runs again and pushes again.
      class KeptPushes < Core::Part
        WAIT_ROUND = 0.25

        def initialize(execution)
          super
          @marks = {}
          @lock = Mutex.new
        end

        # The job's threads may get here in another order than their pushes were kept in.
        def note(buffer, mark) = @lock.synchronize { @marks = @marks.merge(buffer => mark) { |_, *marks| marks.max } }

        # A job that has failed is settled already, and one with no expected outcome is about to go back to its queue.
        def before_conclusion
          return if @execution.outcome

          begin
            sent = @execution.expected && Thread.handle_interrupt(Core::Execution::UNMASKED) { await_all }
          ensure
            stop_relying_on_pushes unless sent
          end
        end

        private

        def await_all = @marks.all? { |buffer, mark| await(buffer, mark) }

        # A full Redis makes room only as workers run its jobs, so their threads must not wait for that.
        def await(buffer, mark)
          loop do
            return true if buffer.await_sent(mark, WAIT_ROUND)
            return false if @execution.past_deadline || buffer.refusal
          end
        end

        # A job with `rerun: false` is buried rather than left to a successor that may never reach Redis.
        def stop_relying_on_pushes
          @execution.successor.forget
          @execution.finish(:returned) if @execution.expected
        end
      end
    end
  end
end
