# frozen_string_literal: true

require_relative "backtrace"
require_relative "stop"
require_relative "../core/app_classes"
require_relative "../core/server_part"

module Sidekiq
  module Oxide
    module Running
      # Ruby's half of the watchdog. The crate keeps the time and decides (`src/features/running/`); this thread does
      # what needs Ruby. It finds the executions through Sidekiq's processors, so that a job need not register itself.
      class Watchdog < Core::ServerPart
        # What a job's own thread calls.
        attr_reader :native

        def add_settings(settings) = settings[:stuck_after] = Core::Setup.configuration.stuck_after || nil

        # Jobs go on after quiet, so its thread is not `@service`, which would stop then.
        def start
          @native = @server.worker.watchdog
          @follower = Core::Service.new(:watchdog) do
            JSON.parse(native.next_orders, symbolize_names: true).each { follow(_1) }
          end
        end

        def stop = @follower.tap(&:stop).join

        private

        def follow(order)
          case order
          in { kind: "stop", token:, reason:, step: } then stop_job(token, reason.to_sym, step)
          in { kind: "report", token:, is_error:, message: } then report(token, is_error ? :error : :warn, message)
          in { kind: "class", name: } then native.confirm_class(name, Core::AppClasses.exist?(name))
          in { kind: "backtraces" } then native.give_backtraces(JSON.generate(backtraces))
          end
        end

        # Each running execution and its processor, by token.
        def running
          processors = @server.managers.flat_map { |manager| manager.workers.to_a }
          processors.each_with_object({}) do |processor, found|
            execution = processor.oxide_execution or next
            token = execution.token || execution.stop&.token
            found[token] = [execution, processor] if token && !execution.outcome
          end
        end

        def backtraces = running.transform_values { backtrace(*_1) }

        # Middleware may have moved `perform` away from the processor's thread.
        def backtrace(execution, processor) = Backtrace.of(execution.performing_thread || processor.thread)

        # A job that is not found has ended, or its thread has yet to get the GVL. The crate then orders this again.
        def stop_job(token, reason, step)
          execution, processor = running[token]
          return unless execution

          stop = execution.attach(Stop)
          stop.ask(reason)
          return native.confirm_flag(token, stop.cooperates?) if step == "flag"

          # An exception at an arbitrary line can leave a thread with a connection or a thread-local that it should have
          # given up. So it runs no further job, and Sidekiq starts another in its place.
          stop.interrupt { processor.terminate }
          native.confirm_raise(token)
        end

        def report(token, level, message)
          lines = ["sidekiq-oxide: #{message}", *running[token]&.then { backtrace(*_1) }]
          Sidekiq.logger.public_send(level, lines.join("\n  "))
        end
      end
    end
  end
end
