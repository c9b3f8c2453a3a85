# frozen_string_literal: true

require "sidekiq/sd_notify"

require_relative "supervisor/forked_worker"
require_relative "supervisor/forking"
require_relative "supervisor/refork"
require_relative "supervisor/signals"
require_relative "supervisor/supervision"
require_relative "telemetry/settings"
require_relative "time_slice"
require_relative "trim"

module Sidekiq
  module Oxide
    # The parent of the workers. The crate decides, and this does what only Ruby can: fork, trap, log and exit.
    class Supervisor
      def initialize(config, processes)
        @config = config
        @processes = processes
        @pid = ::Process.pid
      end

      # Returns in each worker, and never in the supervisor.
      def run
        Core::Setup.apply_configuration
        ForkHooks::BEFORE.each(&:call)
        TimeSlice.before_fork
        Forking.warm_up
        Trim.before_fork
        @signals = Signals.new
        Supervision.refork = Refork.new(@config, @signals) if settings.refork_after
        @native = Native::Supervisor.new(native_settings)
        Forking.name_process("supervisor")
        Core::Report.info(summary)
        take_step while supervisor?
      end

      private

      def settings = Core::Setup.configuration

      def supervisor? = ::Process.pid == @pid

      def native_settings
        JSON.generate(processes: @processes, max_memory: settings.max_memory, timeout: @config[:timeout].to_f,
                      refork_after: settings.refork_after, endpoint: Telemetry::Settings.endpoint(settings))
      end

      def summary
        limit = ", each to be replaced above #{settings.max_memory} MB" if settings.max_memory
        again = ", and again from one that has run #{settings.refork_after} jobs" if settings.refork_after
        "Forking #{workers(@processes)}#{limit}#{again}"
      end

      def workers(count) = Core::Readable.count(count, "worker")

      def take_step
        while (signal = @signals.shift)
          handle(signal)
        end
        step = @native.next_step
        act(JSON.parse(step, symbolize_names: true)) if step
      end

      def handle(signal)
        case signal
        when "TERM", "INT" then @native.stop
        when "TSTP" then @native.quiet
        else @native.forward(Signal.list.fetch(signal))
        end
      end

      def act(step)
        case step
        in { fork: index } then fork_worker(index)
        # The app's error handlers are left out. One that started a thread or hung would do so in the supervisor.
        in { log: { level:, message: } } then @config.logger.public_send(level, "sidekiq-oxide: #{message}")
        in { ready: count } then announce("Ready, with #{workers(count)}") { SdNotify.ready }
        in { stopping: count } then announce("Stopping #{workers(count)}") { SdNotify.stopping }
        in { exit: status } then exit(status)
        end
      end

      def announce(message)
        Core::Report.info(message)
        yield
      rescue SdNotify::NotifyError => e
        Core::Report.warn("cannot notify systemd: #{e.message}")
      end

      def fork_worker(index)
        Forking.stop_threads
        pid = ::Process.fork
      rescue SystemCallError => e
        # In the child, it is from a library's fork hook.
        raise unless supervisor?

        @native.fork_failed(e.message)
      else
        pid ? @native.forked(pid) : become_worker(index)
      ensure
        ReliablePush.buffers.resume if supervisor?
      end

      def become_worker(index)
        @native.become_worker
        @signals.hand_over(@config)
        ForkedWorker.prepare(index)
      end
    end
  end
end
