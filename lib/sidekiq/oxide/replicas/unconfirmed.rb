# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Replicas
      # Redis took a write and then went away, so a failover may yet lose it.
      class Unconfirmed < RedisError; end
    end
  end
end
