# frozen_string_literal: true

require_relative "audit/entry"

module Sidekiq
  module Oxide
    # What operators have done with the Web UI and the command, in Redis and in the log.
    module Audit
      KEY = Native::Keys::AUDIT
      APPEND = Core::RedisScript.new("store/history")
      KEPT = 1000
      # From the latest entry.
      LIFE = 90 * 24 * 3600

      class << self
        # Records the entry however the block ends, since an action that was cut short may have changed some jobs.
        def record(entry, logger = Sidekiq.logger)
          yield
        rescue StandardError, SignalException => e
          entry.stopped_by = e
          raise
        ensure
          write(entry, logger) unless entry.declined?
        end

        # Newest first, as Entry#to_h gives them. What cannot be read is left out.
        def entries = Sidekiq.redis { _1.call("LRANGE", KEY, 0, -1) }.filter_map { parse(_1) }

        private

        # The action has happened, so a failure here must not be reported as its own.
        def write(entry, logger)
          logger.info("sidekiq-oxide: audit: #{entry}")
          APPEND.call(list: KEY, record: JSON.generate(entry.to_h), kept: KEPT, seconds: LIFE)
        rescue *REDIS_ERRORS => e
          logger.warn("sidekiq-oxide: the audit's list in Redis may lack that action (#{e.class})")
        end

        def parse(json)
          JSON.parse(json).then { _1 if _1.is_a?(Hash) && _1["at"].is_a?(Numeric) }
        rescue JSON::ParserError
          nil
        end
      end
    end
    private_constant :Audit
  end
end
