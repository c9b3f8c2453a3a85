# frozen_string_literal: true

require "socket"

require_relative "../core/server"

module Sidekiq
  module Oxide
    class CLI
      # A Server that fetches nothing, so that workers can scale to zero.
      class Monitor < Command
        PORT = 9394

        usage "monitor", "Serve metrics and run recovery and cron, without running jobs"
        option "--port PORT", "where to serve metrics (default: metrics_port, or #{PORT})"
        option "--bind ADDRESS", "the address to serve them on (default: metrics_bind)"
        option "--cron-file PATH", "run this schedule (default: cron_file)"
        option "--move-due-jobs", "also move scheduled jobs and retries, without client middleware"

        def self.logs? = true

        def initialize(options)
          super
          @config = Sidekiq.default_configuration
          @moves_due_jobs = options[:"move-due-jobs"]
          @settings = Core::Setup.configuration
          metrics_port = options[:port] || (PORT unless @settings.metrics_port)
          @settings.override(metrics_port:, metrics_bind: options[:bind], cron_file: options[:"cron-file"])
          Core::Setup.apply_configuration
          raise ConfigurationError, "the monitor cannot run while enabled is false" unless @settings.enabled
        end

        def run
          $stdout.sync = true
          signals = Thread::Queue.new
          %w[INT TERM].each { |signal| trap(signal) { signals << signal } }
          server = start
          signals.pop
        ensure
          server&.stop
        end

        private

        def start
          scheduler = Core::Scheduler.new(@config) if @moves_due_jobs
          identity = "#{Socket.gethostname}:#{::Process.pid}:#{SecureRandom.hex(6)}:monitor"
          Core::Server.new(@config).start(identity:, fetchers: [], scheduler:)
        end
      end
    end
  end
end
