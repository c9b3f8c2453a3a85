# frozen_string_literal: true

require "sidekiq/iterable_job"

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Keeps the progress of an iterable job that a Limiter refuses.
        module Iterable
          # Whether this run got further than the last before it was refused.
          def oxide_advanced? = @oxide_advanced == true

          private

          def iterate_with_enumerator(*)
            first = Sidekiq.dump_json(@_cursor)
            super
          rescue *Limiter::Rescheduling.refusals
            @oxide_advanced = Sidekiq.dump_json(@_cursor) != first
            # Sidekiq 7 saves the cursor only every 5 s.
            flush_state if @oxide_advanced
            raise
          end
        end
      end
    end
  end
end
