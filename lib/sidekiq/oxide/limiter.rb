# frozen_string_literal: true

require "securerandom"

require_relative "limiter/active_job_refusals"
require_relative "limiter/redis_slots"
require_relative "limiter/test_slots"
require_relative "limiter/wait"
require_relative "limiter/options"
require_relative "limiter/rescheduling"

module Sidekiq
  module Oxide
    # Limits a block of code across every process that shares the Redis, in a job or a web request.
    #
    # A constructor touches no Redis, so a limiter can live in a constant, also a frozen one.
    #
    # @example
    #   PARTNER = Sidekiq::Oxide::Limiter.window("partner", 10, :second)
    #   PARTNER.within_limit { call }
    class Limiter
      SLOTS = Core::Backend.new(live: RedisSlots, test: TestSlots)
      private_constant :SLOTS

      # A limiter has no room. In a job, this has the job run again when there will be.
      class OverLimit < Error
        include OwnMessage

        # @return [Limiter, nil]
        attr_reader :limiter
        # @return [Float] seconds until a rate has room, or until a concurrent limiter's oldest slot times out
        attr_reader :retry_in
        # @api private
        attr_reader :used

        # In a server middleware, `rescue OverLimit` also catches the {Wait} that stands for one.
        def self.===(error) = super(error.is_a?(Wait) ? error.refusal : error)

        def initialize(limiter = nil, retry_in: 0.0, used: 1)
          @limiter = limiter if limiter.is_a?(Limiter)
          @retry_in = retry_in
          @used = used
          # As for a Snooze, a test may have pushed nothing yet.
          Core::ActiveJobSupport.install if Core::Backend.tests_possible?
          super(@limiter ? "#{limiter.name} is over its limit of #{limiter.size}" : limiter)
        end
      end

      # What {configure} yields. `backoff` is the default of that option, and `errors` lists the app's own exceptions
      # that reschedule a job as {OverLimit} does.
      Settings = Struct.new(:backoff, :errors)

      @settings = Settings.new(nil, [])

      class << self
        # @api private
        attr_reader :settings

        # @yieldparam settings [Settings]
        # @raise [ArgumentError] on a wrong setting, and then changes none
        def configure
          changed = Settings.new(settings.backoff, settings.errors.dup)
          yield changed
          Options.check_settings(changed)
          @settings = Settings.new(changed.backoff, changed.errors.dup)
        end

        # `size` blocks at once.
        def concurrent(name, size, **options, &) = new(:concurrent, name, size, [], options, &)

        # `size` in any span, which is seconds or one of `:second`, `:minute`, `:hour` and `:day`.
        def window(name, size, span, **options, &) = new(:window, name, size, [span], options, &)

        # `size` in each such span of the clock, in UTC.
        def bucket(name, size, span, **options, &) = new(:bucket, name, size, [span], options, &)

        # A burst of `size`, and then `size` a span, evenly.
        def leaky(name, size, span, **options, &) = new(:leaky, name, size, [span], options, &)

        # Allows everything, whatever it is given.
        def unlimited(*, **) = new(:unlimited, "unlimited", 1, [], {})

        private :new
      end

      # @return [String]
      attr_reader :name
      # @return [Integer]
      attr_reader :size
      # @return [Symbol] the constructor's name
      attr_reader :type
      # @return [Hash] every option, with its default if it was not given
      attr_reader :options

      def initialize(type, name, size, span, options)
        raise ArgumentError, "a limiter's block goes to within_limit, not to #{type}" if block_given?

        @type = type
        @name, @size, span, @options = Options.check(name, size, span, options)
        @settings = JSON.generate(kind: type, name: @name, size:, span: span || @options[:lock_timeout].to_f)
      end

      # Runs the block once there is room, waiting up to `wait_timeout`. Under Sidekiq::Testing there always is.
      #
      # @param used [Integer] how much of a rate the block uses
      # @return the block's value, or nil if there is no room and the policy is `:ignore`
      # @raise [OverLimit] if there is no room
      def within_limit(used: 1)
        return yield if type == :unlimited

        Options.check_used(self, used)
        slots = SLOTS.current
        token = SecureRandom.hex(12)
        retry_in = slots.acquire(@settings, token, used, options[:wait_timeout].to_f) or return yield
        token = nil
        raise OverLimit.new(self, retry_in:, used:) if options[:policy] == :raise
      ensure
        slots.free(@settings, token, name) if token && type == :concurrent
      end

      # Books a time at which a refused job will find room, and returns the seconds until then, and the booking.
      #
      # @api private
      def book(error)
        Core::Instance.current.with_pool { Native::Limiter.book(_1, @settings, error.used, error.retry_in) }
      end

      # Ties a booking to the job that is scheduled for this time, so that it ends if the job is deleted.
      #
      # @api private
      def confirm(booking, at)
        Core::Instance.current.with_pool { Native::Limiter.confirm_booking(_1, @settings, booking, at) }
      end

      # @return [String]
      def inspect = "#<#{self.class} #{type} #{name} #{size}>"
    end
  end
end
