# frozen_string_literal: true

require_relative "forking"

module Sidekiq
  module Oxide
    class Supervisor
      # A copy of a warm worker that runs no jobs and has no threads, and forks workers as the supervisor asks.
      class Template
        def initialize(native, signals)
          @native = native
          @signals = signals
        end

        # Yields in the template, which is to put its state in order. Returns a worker's index in each worker that the
        # template forks, nil in the calling process, and never in the template.
        def leave
          fork_for_supervisor do
            @signals.take_back
            exit!(0) unless @native.announce
            yield
            @native.report_ready
            serve
          end
        end

        private

        def serve
          Forking.name_process("template")
          loop do
            step = @native.next_step&.then { JSON.parse(_1) }
            exit!(0) if step == "exit" || @signals.take_all.intersect?(%w[TERM INT])
            next unless step
            return step.fetch("fork") if fork_for_supervisor { @native.become_worker || exit!(0) }

            @native.forked
          end
        end

        # Yields in a process whose parent is the supervisor, as `src/features/supervisor/birth.rs` describes. Returns
        # nil in the calling one. Until a worker is there, an exit must not run the app's `at_exit` blocks.
        def fork_for_supervisor
          caller_pid = ::Process.pid
          ::Process.fork&.then { return await(_1) }
          between = ::Process.pid
          exit!(0) if ::Process.fork
          sleep 0.001 while ::Process.ppid == between
          yield
        rescue Exception => e # rubocop:disable Lint/RescueException -- A library's fork hook may raise anything.
          Core::Report.warn("a fork of a warm process failed: #{e.class}: #{e.message}")
          exit!(1) unless ::Process.pid == caller_pid
        end

        def await(pid)
          ::Process.wait(pid)
          nil
        rescue Errno::ECHILD
          # The app ignores CHLD, or one of its threads waits for any child.
        end
      end
    end
  end
end
