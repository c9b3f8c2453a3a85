# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Stands in for the connection on which Sidekiq's retry code writes a retry or a dead entry, and keeps that entry
      # for the job's settlement. Any other command, as a plugin's patch may send, goes on to Redis.
      class RetryRecorder
        OUTCOMES = { "retry" => :retried, "dead" => :dead }.freeze

        attr_reader :outcome, :effects

        # With `writes_through`, the entry goes to Redis at once, as on stock, and only the outcome is kept.
        def initialize(config, writes_through:)
          @config = config
          @writes_through = writes_through
        end

        def zadd(key, *arguments, **)
          score, entry = arguments.flatten
          return super unless OUTCOMES.key?(key) && @outcome.nil? && arguments.flatten.size == 2

          # Redis reads some scores that Ruby does not, such as "Infinity".
          number = Float(score, exception: false) unless @writes_through
          reply = number ? 1 : super
          @effects = [[key.to_sym, number, entry]] if number
          @outcome = OUTCOMES[key]
          reply
        end

        # Sidekiq trims the dead set in one transaction with the burial. The settlement trims it in the same way.
        def multi(*) = yield self

        def zremrangebyscore(key, *) = (super unless @effects && key == "dead")

        def zremrangebyrank(key, *) = (super unless @effects && key == "dead")

        # Like Sidekiq's connection, it takes any name for a command's.
        def method_missing(...) = @config.redis { |redis| redis.public_send(...) }

        def respond_to_missing?(name, _include_private) = @config.redis { |redis| redis.respond_to?(name) }
      end
    end
  end
end
