# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Supervisor
      # What a supervisor and a template both do in order to fork.
      module Forking
        # Ruby's own, which ForkedWorker hides. Ruby 3.2 has none.
        WARMUP = (::Process.method(:warmup) if ::Process.respond_to?(:warmup))

        class << self
          # Collects and compacts the heap, so that fewer pages are written to after the fork.
          def warm_up = (WARMUP&.call unless ENV["RUBY_DISABLE_WARMUP"] == "1")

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
