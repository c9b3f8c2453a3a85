# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cron
      # Gives sidekiq-cron's poller a heartbeat, and restarts its thread. Refuses a schedule that another gem runs too.
      class ForeignPoller
        # Its `enqueue` swallows errors, so returning does not show that a tick reached Redis.
        module Heartbeat
          attr_writer :oxide_heartbeat

          def enqueue
            @oxide_cut_off = false
            super.tap { @oxide_heartbeat.call unless @oxide_cut_off }
          end

          def handle_exception(error, ...)
            @oxide_cut_off = true if REDIS_ERRORS.any? { |kind| error.is_a?(kind) }
            super
          end
        end

        class << self
          def of(launcher) = (new(launcher.cron_poller) if launcher.respond_to?(:cron_poller) && launcher.cron_poller)

          def refuse_shared_file(path)
            theirs = their_file
            return unless theirs && [theirs, theirs.sub(/\.yml\z/, ".yaml")].any? { |file| File.identical?(file, path) }

            raise ConfigurationError, "sidekiq-oxide: cron_file #{path} is also sidekiq-cron's schedule, so every " \
                                      "job would run twice. Remove sidekiq-cron, or give each a file of its own"
          end

          def refuse_shared_entries(names)
            return unless names.any? && defined?(SidekiqScheduler::Scheduler) && SidekiqScheduler::Scheduler.enabled

            shared = names.intersection(Sidekiq.schedule.to_h.keys.map(&:to_s)).first or return
            raise ConfigurationError, "sidekiq-oxide: sidekiq-scheduler also has the entry #{shared.inspect}, so its " \
                                      "job would run twice. Remove sidekiq-scheduler, or give each entries of its own"
          end

          private

          def their_file
            return unless defined?(Sidekiq::Cron::Poller)
            unless Sidekiq::Cron.respond_to?(:configuration)
              return Sidekiq::Options[:cron_schedule_file]&.to_s || "config/schedule.yml"
            end

            settings = Sidekiq::Cron.configuration
            settings.cron_schedule_file.to_s unless settings.respond_to?(:enabled) && !settings.enabled
          end
        end

        def initialize(poller)
          @poller = poller
          @stopped = false
        end

        def settings = nil

        def summary = "heartbeat for sidekiq-cron"

        def start(worker)
          @poller.extend(Heartbeat).oxide_heartbeat = -> { worker.cron_heartbeat(true) unless @stopped }
          worker.cron_heartbeat(true)
          self
        end

        def revive
          thread = @poller.instance_variable_get(:@thread)
          return false if @stopped || @poller.instance_variable_get(:@done) || thread.nil? || thread.alive?

          Core::Report.warn("sidekiq-cron's poller died, and is restarted")
          @poller.instance_variable_set(:@thread, nil)
          @poller.start
          true
        end

        def stop = @stopped = true

        # sidekiq-cron joins its own thread.
        def join = nil
      end
    end
  end
end
