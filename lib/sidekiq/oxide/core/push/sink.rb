# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      class Push
        # Sidekiq's own write: to Redis, or to Sidekiq::Testing, which replaces it.
        Sink = Data.define(:is_redis) do
          def take(push) = push.write

          def redis? = is_redis
        end
      end
    end
  end
end
