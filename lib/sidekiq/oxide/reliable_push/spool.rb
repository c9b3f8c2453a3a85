# frozen_string_literal: true

require_relative "kept_pushes"
require_relative "outage"

module Sidekiq
  module Oxide
    module ReliablePush
      # A sink that tries another, and puts the push in a buffer if Redis is away.
      class Spool
        def initialize(buffer, direct)
          @buffer = buffer
          @direct = direct
        end

        def take(push)
          return if @buffer.takes_pushes? && keep(push)

          begin
            @direct.take(push)
          rescue *REDIS_ERRORS => e
            raise unless Outage.shown_by?(e) && keep(push)
          end
        end

        def redis? = true

        private

        # False for a push that cannot be put off.
        def keep(push)
          execution = Core::Execution.current&.fetched_execution unless @buffer.folder
          # Another gem's fetcher acknowledges its job without asking us.
          return false if execution && !execution.own_fetch?

          writes = Core::Push::Recording.without_redis(push) or return false
          mark = ReliablePush.buffers.keep(@buffer, writes) or return false
          execution&.attach(KeptPushes)&.note(@buffer, mark)
          true
        end
      end
    end
  end
end
