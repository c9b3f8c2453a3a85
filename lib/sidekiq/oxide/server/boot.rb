# frozen_string_literal: true

require "sidekiq/launcher"

require_relative "fetch"
require_relative "server"
require_relative "slots"
require_relative "../patches/death_handler_list"
require_relative "../patches/iterable"
require_relative "../patches/job_retry"
require_relative "../patches/launcher"
require_relative "../patches/manager"
require_relative "../patches/poller"
require_relative "../patches/processor"
require_relative "../telemetry/job_logger"
require_relative "../telemetry/log_device"

module Sidekiq
  module Oxide
    # Fits a Server into Sidekiq's own start.
    class Boot
      class << self
        # At `:startup`, while other plugins may still be setting up.
        def prepare(config)
          Supervision.allow_threads
          return unless fits_this_sidekiq?

          Slots.new(config).claim
          Patches.install_in_worker(config)
          ActiveJobSupport.install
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
          missing = Patches.missing_method
          if missing
            Report.warn("Sidekiq #{Sidekiq::VERSION} has no #{missing}, so this worker runs as stock, " \
                        "with no crash recovery")
          elsif !Compat.known_version?
            Report.warn("Sidekiq #{Sidekiq::VERSION} is not a version that this gem knows, so it takes the safe " \
                        "path: Sidekiq does its own bookkeeping, and writes each retry apart from its ack")
          end
          !missing
        end
      end

      # After every startup hook, and before Sidekiq builds its processors and its poller.
      def initialize(config)
        @config = config
        @slots = Slots.new(config)
        Setup.apply_configuration
        Instance.current.redis_pools = RedisPools.new(config)
        @moves_due_jobs = @slots.keep_scheduler?
        JobLogger.install(config)
        Patches.replace_default_reloader(config)
      end

      # Just before the processors start.
      def start(launcher)
        cron = Cron::Poller.of_worker(@config) || Cron::ForeignPoller.of(launcher)
        fetchers = @slots.own_fetchers
        chains = [@config, *@config.capsules.values].map(&:server_middleware)
        chains.each { |chain| ServerMiddleware.install(chain) }
        Patches.install_shortcuts(chains)
        LogDevice.install(@config.logger)
        scheduler = Scheduler.new(@config) if @moves_due_jobs
        identity = Boot.unique(launcher.identity)
        Supervision.register(@config, identity)
        server = Server.new(@config, identity:, fetchers:, scheduler:, cron:)
        server.join_election
        @config.logger.info(server.summary)
        warn_of_displaced
        server
      end

      private

      def warn_of_displaced
        names = Macros.displaced + BatchJobMethods.displaced
        names.each { |name| Report.warn("another gem defines #{name}, and keeps it") }
        Report.warn("Sidekiq Enterprise is loaded, and keeps unique_for and encrypt") if UniqueLock.displaced?
      end
    end
    private_constant :Boot
  end
end
