# frozen_string_literal: true

require_relative "backtrace"
require_relative "../core/service"

module Sidekiq
  module Oxide
    module Running
      # Ruby's half of the watchdog. The core keeps the time and decides (`src/running/`); this thread does what needs
      # Ruby. It finds the running executions through Sidekiq's processors, so that a job need not register itself.
      class Watchdog
        # What a job's own thread calls.
        attr_reader :native

        # The block returns Sidekiq's managers.
        def initialize(native, &managers)
          @native = native
          @managers = managers
          @service = Core::Service.new(:watchdog) { JSON.parse(native.next_orders, symbolize_names: true).each { follow(_1) } }
        end

        def stop = @service.tap(&:stop).join

        private

        def follow(order)
          case order
          in { kind: "stop", token:, reason:, step: } then stop_job(token, reason.to_sym, step)
          in { kind: "report", token:, is_error:, message: } then report(token, is_error ? :error : :warn, message)
          in { kind: "backtraces" } then native.give_backtraces(JSON.generate(backtraces))
          end
        end

        # Each running execution and its processor, by token.
        def running
          processors = @managers.call.flat_map { |manager| manager.workers.to_a }
          processors.each_with_object({}) do |processor, found|
            execution = processor.oxide_execution
            found[execution.watched_token] = [execution, processor] if execution&.watched_token && !execution.outcome
          end
        end

        def backtraces = running.transform_values { |execution, processor| execution.backtrace(processor.thread) }

        # A job that is not found has ended, or its thread has yet to get the GVL. The core then orders this again.
        def stop_job(token, reason, step)
          execution, processor = running[token]
          return unless execution

          execution.ask_to_stop(reason)
          return native.confirm_flag(token, execution.cooperates?) if step == "flag"

          # An exception at an arbitrary line can leave a thread with a connection or a thread-local that it should have
          # given up. So it runs no further job, and Sidekiq starts another in its place.
          execution.interrupt { processor.terminate }
          native.confirm_raise(token)
        end

        def report(token, level, message)
          execution, processor = running[token]
          lines = ["sidekiq-oxide: #{message}", *execution&.backtrace(processor.thread)]
          Sidekiq.logger.public_send(level, lines.join("\n  "))
        end
      end
    end
  end
end
