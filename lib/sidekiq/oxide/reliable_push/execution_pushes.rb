# frozen_string_literal: true

module Sidekiq
  module Oxide
    module ReliablePush
      # The part of an Execution that holds back its ack while only memory has a job that it pushed. If the process dies
      # meanwhile, the job is still in the working set, so it runs again and pushes again.
      module ExecutionPushes
        WAIT_ROUND = 0.25
        NOTING = Mutex.new

        # The execution whose ack depends on this one's pushes.
        def fetched_execution = (self unless @outcome)

        # The job's threads may get here in another order than their pushes were kept in.
        def note_kept_push(buffer, mark)
          NOTING.synchronize { @kept_pushes = @kept_pushes.to_h.merge(buffer => mark) { |_, *marks| marks.max } }
        end

        private

        # A job that has failed is settled already, and one with no expected outcome is about to go back to its queue.
        def await_kept_pushes
          return if @outcome

          begin
            sent = @expected_outcome &&
                   Thread.handle_interrupt(Core::Execution::UNMASKED) { @kept_pushes.all? { |kept| await_kept_push(*kept) } }
          ensure
            stop_relying_on_pushes unless sent
          end
        end

        # A job with `rerun: false` is buried rather than left to a successor that may never reach Redis.
        def stop_relying_on_pushes
          @successor = false
          finish(:returned) if @expected_outcome
        end

        # A full Redis makes room only as workers run its jobs, so their threads must not wait for that.
        def await_kept_push(buffer, mark)
          loop do
            return true if buffer.await_sent(mark, WAIT_ROUND)
            return false if @past_deadline || buffer.refusal
          end
        end
      end
    end
  end
end
