# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Supervisor
      # What a supervisor and a template both do in order to fork.
      module Forking
        # Ruby's own, which ForkedWorker hides. Ruby 3.2 has none.
        WARMUP = (::Process.method(:warmup) if ::Process.respond_to?(:warmup))
        # An object that has survived this many collections is old, and the minor ones then leave it alone.
        OLD_AGE = 3

        class << self
          # Collects and compacts the heap, so that fewer pages are written to after the fork.
          def warm_up = (WARMUP&.call unless ENV["RUBY_DISABLE_WARMUP"] == "1")

          # A template still shares many of the supervisor's pages, and a compaction would rewrite the references on
          # most of those. So it pays only where jobs have left the heap more than half empty.
          def warm_up_template
            OLD_AGE.times { GC.start }
            warm_up if GC.stat(:heap_free_slots) > GC.stat(:heap_live_slots)
          end

          # Any push can start the threads that export telemetry and send kept jobs.
          def stop_threads
            ReliablePush.buffers.suspend
            Core::Instance.current.flush
            return if Core::Instance.current.stop_threads

            Core::Report.warn("an export of telemetry is still under way at the fork")
          end

          def name_process(role)
            words = ["sidekiq", Sidekiq::VERSION, Sidekiq.default_configuration[:tag], role]
            ::Process.setproctitle(words.compact.join(" "))
          end
        end
      end
    end
  end
end
