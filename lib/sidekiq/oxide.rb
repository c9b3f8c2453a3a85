# frozen_string_literal: true

require "sidekiq"

require_relative "oxide/version"
require_relative "oxide/errors"
require_relative "oxide/native"
require_relative "oxide/clock"
require_relative "oxide/readable"
require_relative "oxide/redis_script"
require_relative "oxide/patches/compat"
require_relative "oxide/configuration"
require_relative "oxide/telemetry/class_costs"
require_relative "oxide/telemetry/report"
require_relative "oxide/telemetry/tracing"
require_relative "oxide/redis/settings"
require_relative "oxide/setup"
require_relative "oxide/instance"
require_relative "oxide/patches/list"
require_relative "oxide/plugins/active_job"
require_relative "oxide/server/middleware"
require_relative "oxide/client/job_options"
require_relative "oxide/client/middleware"
require_relative "oxide/client/push"
require_relative "oxide/batch"
require_relative "oxide/cancellation"
require_relative "oxide/cancelled_job"
require_relative "oxide/cron_manager"
require_relative "oxide/current_job"
require_relative "oxide/encryption"
require_relative "oxide/job_waiter"
require_relative "oxide/leader/hooks"
require_relative "oxide/limiter"
require_relative "oxide/limits/macros"
require_relative "oxide/metrics_app"
require_relative "oxide/pausing"
require_relative "oxide/raw_payload"
require_relative "oxide/running_jobs"
require_relative "oxide/stranded_jobs"
require_relative "oxide/supervisor/fork_hooks"
require_relative "oxide/supervisor/supervision"

module Sidekiq
  # Runs Sidekiq's fetch, scheduler and telemetry in Rust. Requiring this file is the whole set-up.
  module Oxide
    extend Cancellation
    extend Pausing

    class << self
      # Changes settings. A `SIDEKIQ_OXIDE_*` variable wins over what is set here.
      #
      # @yieldparam oxide [Configuration]
      # @raise [ConfigurationError] on a wrong value
      # @return [void]
      def configure
        yield Setup.configuration
        Setup.apply_configuration
      end

      # The job that is running here, also in the fibers and threads that it starts.
      #
      # In tests, and with the gem turned off, nothing marks where a job runs. There it is never nil, so that a job's
      # code works unchanged.
      #
      # @return [CurrentJob, nil] nil outside a job
      def current_job
        execution = Execution.current
        return CurrentJob.new(execution) if execution && !execution.outcome

        CurrentJob.new(nil) if defined?(Sidekiq::Testing) || !Setup.configuration.enabled
      end

      # A stored job's `args` with their plain text, as for `sidekiq_retries_exhausted`. The hash is left unchanged.
      #
      # @param job [Hash]
      # @raise [DecryptionError]
      # @return [Array]
      def decrypted_args(job) = Encryption.decrypted_args(job)

      # The text with each encrypted error message in it opened. Other text is left as it is.
      #
      # @param text [String] a job's `"error_message"`, an error's `message`, or a line of a log
      # @raise [DecryptionError]
      # @return [String]
      def decrypted_message(text) = Encryption.decrypted_message(text)

      # Registers, adds and controls cron entries.
      #
      # @yieldparam cron [CronManager]
      # @return [CronManager]
      def cron = CronManager.new.tap { |manager| yield manager if block_given? }

      # Whether this is the one worker that the fleet has elected. It is false in any other kind of process.
      #
      # @return [Boolean]
      def leader? = Leader.leader?

      # Calls the block each time that this worker gains the role of leader, or loses it.
      #
      # @param event [:leader, :leader_lost]
      # @return [void]
      def on(event, &hook) = Leader.on(event, hook)
    end

    Macros.install
    BatchJobMethods.install
    Setup.apply_variables
    Patches.install_in_cli unless Setup.configuration.switch(:enabled) == false
    ActiveSupport.on_load(:after_initialize) { Setup.apply_configuration } if defined?(ActiveSupport.on_load)

    Sidekiq.default_configuration.on(:startup) do
      Setup.apply_configuration
      next StrandedJobs.watch(Sidekiq.default_configuration) unless Setup.configuration.enabled

      require_relative "oxide/server/boot"
      Boot.prepare(Sidekiq.default_configuration)
    end
  end
end
