# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Raise it in a job to put the job off. That is no failure, and spends no retry.
    #
    # @example
    #   raise Sidekiq::Oxide::Snooze.new(Integer(response["Retry-After"]), key: true) if response.code == "429"
    class Snooze < Error
      include OwnMessage

      # @return [Float]
      attr_reader :seconds
      # @return [Boolean, String] whether the job's whole key waits, or the name of the limit whose key does
      attr_reader :key
      # @return [Integer]
      attr_reader :max

      # In a server middleware, `rescue Snooze` also catches the {Limiter::Wait} that stands for one.
      def self.===(error) = super || (error.is_a?(Exception) && error.respond_to?(:refusal) && super(error.refusal))

      # @param seconds [Numeric] from 0
      # @param key [Boolean, String, Symbol] true for the key of the job's limit, or the name of one of its limits
      # @param max [Integer] how often in a row the job may snooze, before this is an ordinary failure
      # @raise [ArgumentError]
      def initialize(seconds, key: false, max: 20)
        is_time = seconds.is_a?(Numeric) && (seconds.zero? || Core::JobOptions.life?(seconds))
        refuse("the time", seconds, "a number of seconds from 0, or a duration") unless is_time
        refuse("key", key, "true, false or a limit's name") unless key in true | false | String | Symbol
        refuse("max", max, "a whole number from 1") unless max.is_a?(Integer) && max.positive?
        @seconds = seconds.to_f
        @key = key.is_a?(Symbol) ? key.name : key
        @max = max
        # A push installs this, but a test that uses `perform_now` or Rails' own adapter makes none.
        Core::ActiveJobSupport.install if Core::Backend.tests_possible?
        super("snoozes for #{@seconds.round(3)} s, which a job may do #{max} times in a row")
      end

      private

      def refuse(name, value, accepted)
        raise ArgumentError, "#{name} of a Snooze is #{value.inspect[0, 100]}; it must be #{accepted}"
      end
    end
  end
end
