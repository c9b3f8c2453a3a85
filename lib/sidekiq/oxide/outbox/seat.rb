# frozen_string_literal: true

require_relative "address"

module Sidekiq
  module Oxide
    module Outbox
      # The right to sweep one database. It only spares that the work: two sweeps at once would do no harm, so the
      # commands here need not be atomic.
      class Seat
        LIFE_MS = 2500

        def initialize(database, identity)
          @key = "#{Native::Keys::SWEEPER_PREFIX}#{database.key}"
          @identity = identity
        end

        # Takes or renews it, unless another worker has it.
        def take?
          @is_taken = Address.own_pool.with do |redis|
            owner = redis.call("GET", @key)
            next false if owner && owner != @identity

            !redis.call("SET", @key, @identity, owner ? "XX" : "NX", "PX", LIFE_MS).nil?
          end
        end

        def leave
          return unless @is_taken

          @is_taken = false
          Address.own_pool.with { _1.call("DEL", @key) if _1.call("GET", @key) == @identity }
        rescue *REDIS_ERRORS
          # It lapses by itself.
        end
      end
      private_constant :Seat
    end
  end
end
