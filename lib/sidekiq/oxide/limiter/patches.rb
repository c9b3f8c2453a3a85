# frozen_string_literal: true

require "sidekiq/iterable_job"

module Sidekiq
  module Oxide
    class Limiter
      # What a worker changes in Sidekiq for the jobs that a limiter refuses.
      module Patches
        # Keeps the progress of an iterable job that a Limiter refuses.
        module Iterable
          # Whether this run got further than the last before it was refused.
          def oxide_advanced? = @oxide_advanced == true

          private

          def iterate_with_enumerator(*)
            first = Sidekiq.dump_json(@_cursor)
            super
          rescue *Rescheduling.refusals
            @oxide_advanced = Sidekiq.dump_json(@_cursor) != first
            # Sidekiq 7 saves the cursor only every 5 s.
            flush_state if @oxide_advanced
            raise
          end
        end

        module JobRetry
          private

          # Sidekiq's choice between a retry and the dead set.
          def delay_for(_instance, _count, error, _job)
            oxide_execution && Rescheduling.new(oxide_execution, error).final? ? [:kill, nil] : super
          end
        end
      end
    end
  end
end
