# frozen_string_literal: true

module Sidekiq
  module Oxide
    # The parent of every error that this gem raises or reports.
    class Error < StandardError; end

    # A setting or a cron file cannot be honoured.
    class ConfigurationError < Error; end

    # Redis could not be reached from Rust, or refused a command.
    class RedisError < Error; end

    # Given to the handlers of a job that crashes interrupted more than `max_recoveries` times.
    class PoisonPill < Error; end

    # Given to the handlers of a payload that Sidekiq can neither run nor retry.
    class BadPayload < Error; end
  end
end
