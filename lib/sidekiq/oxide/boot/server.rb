# frozen_string_literal: true

require_relative "../core/burial"
require_relative "../core/refused_deaths"
require_relative "../core/scheduler"
require_relative "../core/service"
require_relative "../time_slice"
require_relative "../cron/poller"
require_relative "../leader/candidacy"
require_relative "../limits/classifier"
require_relative "../running/watchdog"

module Sidekiq
  module Oxide
    class Boot
      # The native worker of one process, with the Ruby threads that serve it.
      class Server
        WATCH_INTERVAL = 1
        REDIS_SETTINGS_LIFE = 10

        attr_reader :config, :process, :worker, :fetcher, :classifier, :watchdog, :candidacy, :refused_deaths

        def initialize(config, identity:, fetchers:, scheduler:, cron:)
          @config = config
          @process = Core::Instance.current.process
          @tracing = @process.tracing?
          @fetchers = fetchers
          @scheduler = scheduler
          @cron = cron
          @identity = identity
          @managers = []
          @quiet = false
          start(identity)
        end

        def tracing? = @tracing

        def quiet? = @quiet

        def moves_due_jobs? = !@scheduler.nil?

        # The boot line.
        def summary
          if settings.metrics_port
            metrics = "metrics #{@worker.address ? "on #{@worker.address}" : "waiting for a port"}"
          end
          metrics = [metrics, "metrics pushed over OTLP"].compact.join(", ") if @process.pushes_metrics?
          fetch = fetch_summary if @fetchers.any?
          active = [fetch, "recovery", @scheduler&.summary, @cron&.summary, metrics,
                    Tracing.summary(@process, settings)]
          "sidekiq-oxide #{VERSION} is active: #{[*active, @time_slice.summary].compact.join(", ")}"
        end

        # Once Sidekiq has started the managers' threads.
        def watch_processors(managers) = @managers = managers

        # Not for a monitor, which cannot do a leader's work.
        def join_election = @pollers << (@candidacy = Leader::Candidacy.new(@worker, @identity)).start

        def note_restart(thread)
          @worker.count_restart(thread)
          Core::Report.warn("the #{thread} thread died, and is restarted")
        end

        def quiet
          @quiet = true
          @worker.quiet
          @pollers.each(&:stop)
          @worker.cron_heartbeat(false)
        end

        def stop
          quiet
          @pollers.each(&:join) unless @worker.cut_off?
          @worker.stop(@process)
          @watch.tap(&:stop).join
          @refused_deaths.catch_up
          @watchdog.stop
          @time_slice.stop
          Core::Instance.current.server = nil
          Core::Instance.current.flush
        end

        private

        def settings = Core::Setup.configuration

        def start(identity)
          @worker = start_worker(identity)
          @fetcher = @worker.fetcher
          @refused_deaths = Core::RefusedDeaths.new(@fetcher)
          @watchdog = Running::Watchdog.new(@worker.watchdog) { @managers }
          @fetchers.each_with_index { |fetch, position| fetch.attach(@fetcher, position) }
          @classifier = Limits::Classifier.new(config, @fetcher) if @fetchers.any?
          Core::Instance.current.server = self
          @time_slice = TimeSlice.new(@process, settings.time_slice)
          @pollers = [@scheduler&.start(self), @cron&.start(@worker), @classifier&.start(@worker)].compact
          @watch = Core::Service.new(:events) { watch }
        end

        def start_worker(identity)
          @redis = read_redis_settings
          json = JSON.generate(identity:, redis: @redis, fetch: fetch_settings, dead_set: dead_set_limits,
                               scheduler: @scheduler&.settings, cron: @cron&.settings, endpoint: settings.endpoint,
                               stuck_after: settings.stuck_after || nil)
          Native::Worker.start(@process, json, Time.now.to_f)
        rescue RedisError => e
          raise RedisError, "sidekiq-oxide cannot use Redis: #{e.message}", cause: nil
        end

        def fetch_settings
          { lease: settings.lease, max_recoveries: settings.max_recoveries, idle_backoff: settings.idle_backoff,
            capsules: @fetchers.map(&:settings), rules: Limits::RuleRegistry.settings }
        end

        def dead_set_limits = { timeout: config[:dead_timeout_in_seconds].to_f, max_jobs: config[:dead_max_jobs].to_i }

        def fetch_summary
          polling = "; Redis refuses CLIENT TRACKING, so empty queues are polled" unless @worker.client_tracking?
          "reliable fetch (lease #{settings.lease} s#{polling})"
        end

        def watch
          Core::Report.events(@process, WATCH_INTERVAL)
          Core::Instance.current.redis_pools&.follow(@worker.master_generation)
          replace_dead_processors
          @refused_deaths.catch_up
          @worker.count_restart(:cron) if @cron.respond_to?(:revive) && @cron.revive
          settings_life = @worker.cut_off? ? WATCH_INTERVAL : REDIS_SETTINGS_LIFE
          refresh_redis_settings if Core::Clock.monotonic - @redis_read >= settings_life
        end

        def replace_dead_processors
          @managers.sum(&:replace_dead_processors).times { note_restart(:processor) unless quiet? }
          @worker.processors_failing = nil
        rescue ThreadError, NoMemoryError => e
          @worker.processors_failing = "a capsule has lost threads, and cannot start new ones (#{e.message})"
        end

        def read_redis_settings = Core::Instance.current.redis_settings.tap { @redis_read = Core::Clock.monotonic }.to_h

        # A callable password or a certificate may have changed.
        def refresh_redis_settings
          fresh = read_redis_settings
          @worker.update_redis(JSON.generate(@redis = fresh)) unless fresh == @redis
        end
      end
    end
  end
end
