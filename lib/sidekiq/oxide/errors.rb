# frozen_string_literal: true

require "connection_pool"
require "redis_client"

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

    # Given to the handlers of a job whose thread was killed, or exited.
    class ThreadKilled < Error; end

    # Given to the handlers of a job with `rerun: false` that a crash or the shutdown deadline interrupted.
    class JobInterrupted < Error; end

    # Fails a job that has run for longer than its `max_runtime`. Its backtrace says where the job was.
    class MaxRuntimeExceeded < Error; end

    # Raised inside `perform` to stop a job that is cancelled or out of time. Do not rescue it without raising it again.
    class Interruption < Exception; end # rubocop:disable Lint/InheritException -- A job's plain `rescue` must miss it.

    # Fails a job whose key is missing from `encryption_keys`, or whose ciphertext was changed.
    class DecryptionError < Error; end

    # Marks a feature's error whose message quotes nothing of a job, and so may be shown for an encrypted one.
    module OwnMessage; end
    private_constant :OwnMessage

    # The errors of Ruby's Redis client. They say nothing about a job, so that trying again later may work.
    REDIS_ERRORS = [RedisClient::Error, ConnectionPool::TimeoutError].freeze
    private_constant :REDIS_ERRORS
  end
end
