# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Sidekiq replaces a processor that ends with an exception, but not one whose thread is killed or exits.
        module Manager
          # Returns how many there were. Raises if a thread cannot be started.
          def replace_dead_processors
            # Under this lock no processor is half started, and one that ended in the usual way has left the set.
            dead = @plock.synchronize { workers.reject { |processor| processor.thread&.alive? } }
            dead.each { |processor| processor_result(processor) }.size
          end
        end
      end
    end
  end
end
