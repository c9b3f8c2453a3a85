# frozen_string_literal: true

require "sidekiq/launcher"

require_relative "unit_of_work"
require_relative "fetch"
require_relative "slots"
require_relative "server"
require_relative "middleware"
require_relative "failure"
require_relative "../cron/foreign_poller"
require_relative "../patches/launcher"
require_relative "../patches/processor"
require_relative "../patches/job_retry"
require_relative "../patches/poller"
require_relative "../patches/shortcuts"
require_relative "../plugins/throttling"
require_relative "../plugins/unique_jobs"
require_relative "../telemetry/log_device"
require_relative "../telemetry/job_logger"

module Sidekiq
  module Oxide
    # Fits a Server into Sidekiq's own start.
    class Boot
      class << self
        # At `:startup`, while other plugins may still be setting up.
        def prepare(config)
          Slots.new(config).claim
          Sidekiq::Launcher.prepend(Patches::Launcher)
          Sidekiq::Processor.prepend(Patches::Processor)
          Scheduled::Poller.prepend(Patches::Poller)
          Patches::JobRetry.install(config)
          Tracking.install
        end

        # No two workers may share a working set, though a fork or a second launch inherits Sidekiq's identity.
        def unique(identity)
          first = !@launched && identity.include?(":#{::Process.pid}:")
          @launched = true
          first ? identity : "#{identity}:#{SecureRandom.hex(4)}"
        end
      end

      # After every startup hook, and before Sidekiq builds its processors and its poller.
      def initialize(config)
        @config = config
        @slots = Slots.new(config)
        Setup.apply_configuration
        @moves_due_jobs = @slots.settle_scheduler
        JobLogger.install(config)
        Shortcuts.prepare(config)
      end

      # Just before the processors start.
      def start(launcher)
        cron = cron_poller(launcher)
        fetchers = @slots.settle_fetch
        chains = [@config, *@config.capsules.values].map(&:server_middleware)
        chains.each { |chain| ServerMiddleware.install(chain) }
        Shortcuts.install(chains)
        LogDevice.install(@config.logger)
        scheduler = Scheduler.new(@config) if @moves_due_jobs
        server = Server.new(@config, identity: Boot.unique(launcher.identity), fetchers:, scheduler:, cron:)
        @config.logger.info(server.summary)
        server
      end

      private

      def cron_poller(launcher)
        path = Setup.configuration.cron_file
        return Cron::ForeignPoller.of(launcher) unless path

        Cron::ForeignPoller.refuse_shared_file(path)
        Cron::Poller.new(@config, Cron::ScheduleFile.new(path, sees_classes: true).entries)
      end
    end
    private_constant :Boot
  end
end
