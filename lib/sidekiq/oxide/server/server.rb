# frozen_string_literal: true

require "securerandom"

require_relative "service"
require_relative "dead_set"
require_relative "scheduler"
require_relative "../cron/poller"

module Sidekiq
  module Oxide
    # The native worker of one process, with the Ruby threads that serve it.
    class Server
      WATCH_INTERVAL = 1
      REDIS_SETTINGS_LIFE = 10

      attr_reader :worker, :dead_set

      def initialize(config, identity:, fetchers:, scheduler:, cron:)
        @process = Instance.current.process
        @scheduler = scheduler
        @cron = cron
        @worker = start_worker(identity, fetchers)
        @dead_set = DeadSet.new(config, @worker)
        fetchers.each_with_index { |fetcher, position| fetcher.attach(self, position) }
        @fetching = fetchers.any?
        Instance.current.server = self
        @pollers = {}
        @pollers[:scheduler] = Service.new("scheduler") { scheduler.run_once(self) } if scheduler
        @pollers[:cron] = cron.start(@worker) if cron
        @watch = Service.new("events") { watch }
      end

      def moves_due_jobs? = !@scheduler.nil?

      # The boot line.
      def summary
        metrics = "metrics #{@worker.address ? "on #{@worker.address}" : "waiting for a port"}" if settings.metrics_port
        fetch = fetch_summary if @fetching
        active = [fetch, "recovery", @scheduler&.summary, @cron&.summary, metrics, Tracing.summary(@process, settings)]
        "sidekiq-oxide #{VERSION} is active: #{active.compact.join(", ")}"
      end

      def quiet
        @worker.quiet
        @pollers.each_value(&:stop)
        @worker.cron_heartbeat(false)
      end

      def stop
        quiet
        @pollers.each_value(&:join) unless @worker.cut_off?
        @worker.stop(@process)
        @watch.tap(&:stop).join
        Instance.current.server = nil
        Instance.current.flush
      end

      private

      def settings = Setup.configuration

      def start_worker(identity, fetchers)
        @redis = Instance.current.redis_settings.to_h
        @redis_read = now
        ports = settings.metrics_port && Array(settings.metrics_port).minmax
        json = JSON.generate(
          identity:, redis: @redis, lease: settings.lease, max_recoveries: settings.max_recoveries,
          idle_backoff: settings.idle_backoff, capsules: fetchers.map(&:settings),
          scheduler: @scheduler&.settings, cron: @cron&.settings,
          endpoint: ports && { bind: settings.metrics_bind, first_port: ports.first, last_port: ports.last }
        )
        Native::Worker.start(@process, json, Time.now.to_f)
      rescue RedisError => e
        raise RedisError, "sidekiq-oxide cannot use Redis: #{e.message}", cause: nil
      end

      def fetch_summary
        polling = "; Redis refuses CLIENT TRACKING, so empty queues are polled" unless @worker.client_tracking?
        "reliable fetch (lease #{settings.lease} s#{polling})"
      end

      def watch
        Report.events(@process, WATCH_INTERVAL)
        @pollers.dup.each { |name, poller| @worker.count_restart(name == :cron) if poller.revive }
        refresh_redis_settings if now - @redis_read >= (@worker.cut_off? ? WATCH_INTERVAL : REDIS_SETTINGS_LIFE)
      end

      # A callable password or a certificate may have changed.
      def refresh_redis_settings
        @redis_read = now
        fresh = Instance.current.redis_settings.to_h
        @worker.update_redis(JSON.generate(@redis = fresh)) unless fresh == @redis
      end

      def now = ::Process.clock_gettime(::Process::CLOCK_MONOTONIC)
    end
    private_constant :Server
  end
end
