# frozen_string_literal: true

module SoakRun
  # The client notes an id before each push, and the job's proper end strikes it out. So an id that stays is a lost job.
  module Ledger
    OWED = "soak:owed"
    WRONG = "soak:wrong"

    class << self
      def owe(ids) = Sidekiq.redis { _1.call("SADD", OWED, *ids) }

      def settle(id) = Sidekiq.redis { _1.call("SREM", OWED, id) }

      def owed?(id) = Sidekiq.redis { _1.call("SISMEMBER", OWED, id) } == 1

      # Notes a broken promise other than a loss.
      def wrong(text) = Sidekiq.redis { _1.call("SADD", WRONG, text) }
    end
  end
end
