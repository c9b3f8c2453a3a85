# frozen_string_literal: true

require "sidekiq/launcher"

require_relative "core/fetch"
require_relative "boot/server"
require_relative "core/takeover"
require_relative "core/patches/death_handler_list"
require_relative "core/patches/iterable"
require_relative "core/patches/job_retry"
require_relative "core/patches/launcher"
require_relative "core/patches/manager"
require_relative "core/patches/poller"
require_relative "core/patches/processor"
require_relative "telemetry/job_logger"
require_relative "telemetry/log_device"

module Sidekiq
  module Oxide
    # Fits a Server into Sidekiq's own start.
    class Boot
      class << self
        # At `:startup`, while other plugins may still be setting up.
        def prepare(config)
          Supervisor::Supervision.allow_threads
          return unless fits_this_sidekiq?

          Core::Takeover.new(config).claim
          Core::Patches.install_in_worker(config)
          Core::ActiveJobSupport.install
          Plugins::ConcurrentRuby.install
        end

        # No two workers may share a working set, though a fork or a second launch inherits Sidekiq's identity.
        def unique(identity)
          first = !@launched && identity.include?(":#{::Process.pid}:")
          @launched = true
          first ? identity : "#{identity}:#{SecureRandom.hex(4)}"
        end

        private

        def fits_this_sidekiq?
          missing = Core::Patches.missing_method
          if missing
            Core::Report.warn("Sidekiq #{Sidekiq::VERSION} has no #{missing}, so this worker runs as stock, " \
                              "with no crash recovery")
          elsif !Core::Compat.known_version?
            Core::Report.warn("Sidekiq #{Sidekiq::VERSION} is not a version that this gem knows, so it takes the " \
                              "safe path: Sidekiq does its own bookkeeping, and writes each retry apart from its ack")
          end
          !missing
        end
      end

      # After every startup hook, and before Sidekiq builds its processors and its poller.
      def initialize(config)
        @config = config
        @slots = Core::Takeover.new(config)
        Core::Setup.apply_configuration
        Core::Instance.current.redis_pools = Core::RedisPools.new(config)
        @moves_due_jobs = @slots.keep_scheduler?
        Telemetry::JobLogger.install(config)
        Core::Patches.replace_default_reloader(config)
      end

      # Just before the processors start.
      def start(launcher)
        cron = Cron::Poller.of_worker(@config) || Cron::ForeignPoller.of(launcher)
        fetchers = @slots.own_fetchers
        chains = [@config, *@config.capsules.values].map(&:server_middleware)
        chains.each { |chain| Core::ServerMiddleware.install(chain) }
        Core::Patches.install_shortcuts(chains)
        Telemetry::LogDevice.install(@config.logger)
        scheduler = Core::Scheduler.new(@config) if @moves_due_jobs
        identity = Boot.unique(launcher.identity)
        Supervisor::Supervision.register(@config, identity)
        server = Server.new(@config, identity:, fetchers:, scheduler:, cron:)
        server.join_election
        @config.logger.info(server.summary)
        warn_of_displaced
        server
      end

      private

      def warn_of_displaced
        names = Limits::Macros.displaced + Batch::JobMethods.displaced
        names.each { |name| Core::Report.warn("another gem defines #{name}, and keeps it") }
        Core::Report.warn("Sidekiq Enterprise is loaded, and keeps unique_for and encrypt") if Unique::Lock.displaced?
      end
    end
    private_constant :Boot
  end
end
