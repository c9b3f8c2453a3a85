# frozen_string_literal: true

require "sidekiq/launcher"

require_relative "boot/launcher"
require_relative "boot/takeover"
require_relative "core/patches/death_handler_list"
require_relative "core/patches/manager"
require_relative "core/patches/poller"
require_relative "core/patches/processing"
require_relative "core/server"

module Sidekiq
  module Oxide
    # Fits a Server into Sidekiq's own start.
    class Boot
      # Each of Sidekiq's classes that a worker patches, its patch, and the methods without which that would not work.
      PATCHES = [[Sidekiq::Launcher, Launcher, %i[run quiet stop managers]],
                 [Sidekiq::Manager, Core::Patches::Manager, %i[workers processor_result]],
                 [Sidekiq::Processor, Core::Patches::Processing::Processor,
                  %i[process_one execute_job handle_exception thread]],
                 [Sidekiq::JobRetry, Core::Patches::Processing::JobRetry, %i[global redis]],
                 [Scheduled::Poller, Core::Patches::Poller, []]].freeze

      class << self
        # At `:startup`, while other plugins may still be setting up.
        def prepare(config)
          Supervisor::Supervision.allow_threads
          return unless fits_this_sidekiq?

          Takeover.new(config).claim
          PATCHES.each { |owner, patch| Core::Patches.apply(owner, patch) }
          config.death_handlers.extend(Core::Patches::DeathHandlerList)
          Core::Patches.install_in_client
          Core::ActiveJobSupport.install
          Core::Features.call(:on_startup, config)
        end

        # A method that the patches build on and this Sidekiq lacks, if there is one.
        def missing_method
          PATCHES.each do |owner, _patch, names|
            missing = names.find { |name| !Core::Compat.defines?(owner, name) }
            return "#{owner}##{missing}" if missing
          end
          nil
        end

        # No two workers may share a working set, though a fork or a second launch inherits Sidekiq's identity.
        def unique(identity)
          first = @launched_in != ::Process.pid && identity.include?(":#{::Process.pid}:")
          @launched_in = ::Process.pid
          first ? identity : "#{identity}:#{SecureRandom.hex(4)}"
        end

        private

        def fits_this_sidekiq?
          missing = missing_method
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
        @takeover = Takeover.new(config)
        Core::Setup.apply_configuration
        Core::Instance.current.redis_pools = Core::RedisPools.new(config)
        @moves_due_jobs = @takeover.keep_scheduler?
        Core::Features.call(:on_launch, config)
        Core::Patches.replace_default_reloader(config)
      end

      # Just before the processors start.
      def start(launcher)
        server = Core::Server.new(@config, launcher)
        fetchers = @takeover.own_fetchers
        chains = [@config, *@config.capsules.values].map(&:server_middleware)
        chains.each { |chain| Core::ServerMiddleware.install(chain) }
        Core::Patches.install_shortcuts(chains)
        identity = Boot.unique(launcher.identity)
        Supervisor::Supervision.register(@config, identity)
        server.start(identity:, fetchers:, scheduler: (Core::Scheduler.new(@config) if @moves_due_jobs))
        Core::Features.call(:boot_warnings).flatten.compact.each { Core::Report.warn(_1) }
        server
      end
    end
  end
end
