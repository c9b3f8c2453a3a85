# frozen_string_literal: true

require_relative "burial"
require_relative "refused_deaths"
require_relative "scheduler"
require_relative "server_part"

module Sidekiq
  module Oxide
    module Core
      # The native worker of one process, with the Ruby threads that serve it.
      class Server
        WATCH_INTERVAL = 1
        REDIS_SETTINGS_LIFE = 10

        attr_reader :config, :identity, :process, :worker, :fetcher, :refused_deaths
        # Sidekiq's. A monitor has none, and runs no jobs.
        attr_reader :launcher
        # Sidekiq's managers, once it has started their threads.
        attr_accessor :managers

        def initialize(config, launcher = nil)
          @config = config
          @launcher = launcher
          @managers = []
          @quiet = false
          @parts = Features.call(:server_part, self).compact.to_h { [_1.class, _1] }
        end

        def part(kind) = @parts[kind]

        def start(identity:, fetchers:, scheduler:)
          @identity = identity
          @fetchers = fetchers
          @scheduler = scheduler
          @process = Instance.current.process
          @worker = start_worker
          @fetcher = @worker.fetcher
          @refused_deaths = RefusedDeaths.new(@fetcher)
          @fetchers.each_with_index { |fetch, position| fetch.attach(@fetcher, position) }
          Instance.current.server = self
          @mover = @scheduler&.start(self)
          @parts.each_value(&:start)
          @watch = Service.new(:events) { watch }
          config.logger.info(summary)
          self
        end

        def quiet? = @quiet

        def fetches? = @fetchers.any?

        def moves_due_jobs? = !@scheduler.nil?

        def note_restart(thread)
          @worker.count_restart(thread)
          Report.warn("the #{thread} thread died, and is restarted")
        end

        def quiet
          @quiet = true
          @worker.quiet
          @mover&.stop
          @parts.each_value(&:quiet)
        end

        def stop
          quiet
          [*@mover, *@parts.values].each(&:join) unless @worker.cut_off?
          @worker.stop(@process)
          @watch.tap(&:stop).join
          @refused_deaths.catch_up
          @parts.each_value(&:stop)
          Instance.current.server = nil
          Instance.current.flush
        end

        private

        def settings = Setup.configuration

        def start_worker
          @redis = read_redis_settings
          dead_set = { timeout: config[:dead_timeout_in_seconds].to_f, max_jobs: config[:dead_max_jobs].to_i }
          native = { identity:, redis: @redis, fetch: fetch_settings, scheduler: @scheduler&.settings, dead_set: }
          @parts.each_value { _1.add_settings(native) }
          Native::Worker.start(@process, JSON.generate(native))
        rescue RedisError => e
          raise RedisError, "sidekiq-oxide cannot use Redis: #{e.message}", cause: nil
        end

        def fetch_settings
          { lease: settings.lease, max_recoveries: settings.max_recoveries, idle_backoff: settings.idle_backoff,
            capsules: @fetchers.map(&:settings) }
        end

        # The boot line.
        def summary
          polling = "; Redis refuses CLIENT TRACKING, so empty queues are polled" unless @worker.client_tracking?
          fetch = "reliable fetch (lease #{settings.lease} s#{polling})" if fetches?
          active = [fetch, "recovery", @scheduler&.summary, *@parts.values.flat_map(&:summary)]
          "sidekiq-oxide #{VERSION} is active: #{active.compact.join(", ")}"
        end

        def watch
          Report.events(@process, WATCH_INTERVAL)
          Instance.current.redis_pools&.follow(@worker.master_generation)
          replace_dead_processors
          @refused_deaths.catch_up
          @parts.each_value(&:watch)
          settings_life = @worker.cut_off? ? WATCH_INTERVAL : REDIS_SETTINGS_LIFE
          refresh_redis_settings if Clock.monotonic - @redis_read >= settings_life
        end

        def replace_dead_processors
          @managers.sum(&:replace_dead_processors).times { note_restart(:processor) unless quiet? }
          @worker.processors_failing = nil
        rescue ThreadError, NoMemoryError => e
          @worker.processors_failing = "a capsule has lost threads, and cannot start new ones (#{e.message})"
        end

        def read_redis_settings = Instance.current.redis_settings.tap { @redis_read = Clock.monotonic }.to_h

        # A callable password or a certificate may have changed.
        def refresh_redis_settings
          fresh = read_redis_settings
          @worker.update_redis(JSON.generate(@redis = fresh)) unless fresh == @redis
        end
      end
    end
  end
end
