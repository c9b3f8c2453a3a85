# frozen_string_literal: true

require "sidekiq"

require_relative "oxide/version"
require_relative "oxide/errors"
require_relative "oxide/native"
require_relative "oxide/core/clock"
require_relative "oxide/core/readable"
require_relative "oxide/core/redis_script"
require_relative "oxide/core/compat"
require_relative "oxide/configuration"
require_relative "oxide/core/features"
require_relative "oxide/core/report"
require_relative "oxide/core/redis_settings"
require_relative "oxide/core/setup"
require_relative "oxide/core/instance"
require_relative "oxide/core/patches"
require_relative "oxide/core/active_job_support"
require_relative "oxide/core/server_middleware"
require_relative "oxide/core/job_options"
require_relative "oxide/core/client_middleware"
require_relative "oxide/core/push"
require_relative "oxide/features"
require_relative "oxide/cancellation"
require_relative "oxide/cancelled_job"
require_relative "oxide/cron_manager"
require_relative "oxide/current_job"
require_relative "oxide/finding"
require_relative "oxide/inspection"
require_relative "oxide/metrics_app"
require_relative "oxide/raw_payload"
require_relative "oxide/stranded_jobs"
require_relative "oxide/supervisor/fork_hooks"
require_relative "oxide/boot/cli"

module Sidekiq
  # Runs Sidekiq's fetch, scheduler and telemetry in Rust. Requiring this file is the whole set-up.
  module Oxide
    private_constant :Core, :Supervisor

    extend Cancellation
    extend Finding
    extend Inspection
    extend Pausing

    class << self
      # Changes settings. A `SIDEKIQ_OXIDE_*` variable wins over what is set here.
      #
      # @yieldparam oxide [Configuration]
      # @raise [ConfigurationError] on a wrong value
      # @return [void]
      def configure
        yield Core::Setup.configuration
        Core::Setup.apply_configuration
      end

      # The job that is running here, also in the fibers and threads that it starts.
      #
      # In tests, and with the gem turned off, nothing marks where a job runs. There it is never nil, so that a job's
      # code works unchanged.
      #
      # @return [CurrentJob, nil] nil outside a job
      def current_job
        execution = Core::Execution.current
        return CurrentJob.new(execution) if execution && !execution.outcome

        CurrentJob.new(nil) if Core::Backend.tests_possible? || !Core::Setup.configuration.enabled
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

      # Runs the block once in the supervisor, after the app has loaded and before the first worker is forked. Without a
      # supervisor it never runs. If it raises, `sidekiq` exits.
      #
      # @return [void]
      def before_fork(&) = Supervisor::ForkHooks.add(Supervisor::ForkHooks::BEFORE, &)

      # Runs the block in each new worker, before Sidekiq's `:startup` hooks. Without a supervisor it never runs. If it
      # raises, the worker has failed to boot.
      #
      # @yieldparam index [Integer] from 0 to `processes` - 1; a replacement gets its predecessor's
      # @return [void]
      def after_fork(&) = Supervisor::ForkHooks.add(Supervisor::ForkHooks::AFTER, &)

      # Guards every page and form of the Web UI, Sidekiq's own included. A block that raises refuses.
      #
      # @yieldparam request [Rack::Request]
      # @yieldparam action [Symbol] `:view`, or what a form would do, such as `:retry` or `:discard`
      # @yieldreturn [Object, nil] who it is, for the audit, or nil to refuse
      # @return [void]
      def authorize(&policy)
        raise ArgumentError, "authorize needs a block, which returns who may, or nil to refuse" unless policy

        require_relative "oxide/access"
        Access.policy = policy
      end

      # Whether this is the one worker that the fleet has elected. It is false in any other kind of process.
      #
      # @return [Boolean]
      def leader? = Leader.leader?

      # Calls the block each time that this worker gains the role of leader or loses it, or that an attempt ends here.
      #
      # @param event [:leader, :leader_lost, :job_end]
      # @yieldparam ending [JobEnd] for `:job_end`, on the job's thread
      # @return [void]
      def on(event, &hook)
        return JobEndHooks.add(hook) if event == :job_end
        return Leader.on(event, hook) if event in :leader | :leader_lost

        raise ArgumentError, "the event must be :leader, :leader_lost or :job_end, not #{event.inspect}"
      end
    end

    Core::Setup.apply_variables
    Boot::CLI.install unless Core::Setup.configuration.switch(:enabled) == false
    ActiveSupport.on_load(:after_initialize) { Core::Setup.apply_configuration } if defined?(ActiveSupport.on_load)

    Sidekiq.default_configuration.on(:startup) do
      Core::Setup.apply_configuration
      # Keys apply with the gem off too, and an encrypted job's tasks must be known as its own.
      Plugins::ConcurrentRuby.install if Encryption.active?
      next StrandedJobs.watch(Sidekiq.default_configuration) unless Core::Setup.configuration.enabled

      require_relative "oxide/boot"
      Boot.prepare(Sidekiq.default_configuration)
    end
  end
end
