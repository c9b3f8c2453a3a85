# frozen_string_literal: true

require_relative "../reliable_push/destination"

module Sidekiq
  module Oxide
    module Outbox
      # A row's `redis` column, which says whose workers may send it.
      #
      # It is empty for Sidekiq's own Redis, since processes may know that by different addresses, and an outage may
      # end with a new one.
      module Address
        @names = ObjectSpace::WeakMap.new

        class << self
          def of(pool)
            is_sharded = Outbox.setting == :sharded
            return if !is_sharded && pool.equal?(own_pool)

            name = @names[pool] ||= ReliablePush::Destination.new(pool).name
            name if is_sharded || !own?(name)
          end

          def own?(name)
            return true if name.nil?

            @own = [own_pool, ReliablePush::Destination.new(own_pool)] unless @own&.first.equal?(own_pool)
            @own.last.named?(name)
          end

          def own_pool = Core::Compat.own_redis_pool(Sidekiq.default_configuration)
        end
      end
      private_constant :Address
    end
  end
end
