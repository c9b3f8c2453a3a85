# frozen_string_literal: true

require_relative "core/server_part"
require_relative "sizing/crew"
require_relative "sizing/patches"
require_relative "sizing/pools"
require_relative "time_slice"

module Sidekiq
  module Oxide
    # With `max_concurrency`, the crate decides how many jobs each capsule runs at once. This gives it the threads for
    # that, and tells it of the app's connection pools.
    class Sizing < Core::ServerPart
      INTERVAL = 0.1
      FILES_PER_JOB = 4

      Configuration.define(:max_concurrency, nil, "a whole number from 2 to 10000, or off", off: nil) do |value|
        whole(2..10_000, value)
      end

      class << self
        def server_part(server) = (new(server) if server.launcher && Core::Setup.configuration.max_concurrency)

        # Before Sidekiq builds its managers, each of which keeps the method that its processors call as they end.
        def on_launch(_config) = (Patches.install if Core::Setup.configuration.max_concurrency && TimeSlice.possible?)

        # Nil where no capsule is sized.
        def current = Core::Instance.current.server&.part(self)&.then { _1 if _1.pools }
      end

      attr_reader :pools

      def initialize(server)
        super
        @most = Core::Setup.configuration.max_concurrency
        @crews = {}.compare_by_identity
      end

      def start
        managers = @server.launcher.managers.select { sizable?(_1.capsule) }
        return unless TimeSlice.possible? && managers.any?

        settings = { max_concurrency: @most, max_memory: Core::Setup.configuration.max_memory,
                     capsules: managers.map { _1.capsule.fetcher.position } }
        @native = Native::Sizing.start(@server.fetcher, JSON.generate(settings)) or return
        managers.each_with_index { |manager, index| @crews[manager.capsule] = Crew.new(manager, @native, index) }
        allow_files(managers.size * @most * FILES_PER_JOB)
        @pools = Pools.new(@crews.values)
        @service = Core::Service.new(:sizing) { supply }
      end

      def summary
        return "threads that follow the work (up to #{@most})" if @native
        return "no max_concurrency (it needs Ruby #{TimeSlice::FIRST_RUBY}'s GVL hooks)" unless TimeSlice.possible?

        "no max_concurrency (each capsule has one thread, or another gem's fetch)"
      end

      def crew_of(capsule) = @crews[capsule]

      # Each capsule's size, by its name, with what bounds it unless it is fixed.
      def sizes
        @server.config.capsules.transform_values do |capsule|
          crew_of(capsule) ? Native::Sizing.size(@server.fetcher, capsule.fetcher.position) : [capsule.concurrency, nil]
        end
      end

      def quiet
        @crews.each_value(&:close)
        super
      end

      def stop = @native&.stop

      private

      def sizable?(capsule) = capsule.concurrency > 1 && capsule.fetcher.is_a?(Core::Fetch)

      # A job that waits on the network has a socket, and the usual soft limit is 1,024 files.
      def allow_files(count)
        soft, hard = ::Process.getrlimit(:NOFILE)
        ::Process.setrlimit(:NOFILE, [1024 + count, hard].min, hard) if soft < 1024 + count
      rescue SystemCallError => e
        Core::Report.warn("max_concurrency cannot raise the limit of #{soft} open files: #{e.message}")
      end

      def supply
        sleep INTERVAL
        # Until then, Sidekiq is starting its own processors.
        return if @server.managers.empty? || @server.quiet?

        @crews.each { |capsule, crew| crew.supply(@pools.waiting_in(capsule), @pools.any_full_in?(capsule)) }
      end
    end
    private_constant :Sizing
  end
end
