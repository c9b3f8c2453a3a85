# frozen_string_literal: true

require_relative "running/jobs"
require_relative "running/watchdog"

module Sidekiq
  module Oxide
    # Lists the jobs that are running, and stops one that is cancelled or past its `max_runtime`.
    module Running
      Configuration.define(:stuck_after, 300, "seconds from 0.1 to #{Configuration::YEAR}, or off",
                           off: false) do |value|
        seconds(0.1..Configuration::YEAR, value)
      end

      class << self
        def options = %w[max_runtime]

        def check_options(job) = Core::JobOptions.check_life(job, "max_runtime")

        def on_active_job
          ActiveSupport.on_load(:active_job) { Core::Patches.apply(self, Stoppable::ActiveJobPerform) }
        end

        def server_part(server) = Watchdog.new(server)

        def job_fields = options

        def serves_class?(job_class) = Core::JobOptions.class_option(job_class, "max_runtime")

        def on_foreign_fetch(execution) = execution.attach(Stop).adopt

        def on_verdict(execution, verdict)
          return false unless verdict == :cancelled

          execution.attach(Stop).ask(:cancelled)
          execution.finish(:cancelled)
          Core::Report.info("job #{execution.job_hash["jid"].inspect} has been cancelled, and is dropped")
          true
        end

        def before_perform(execution, _instance)
          seconds = max_runtime(execution.job_hash, execution.job_class)
          execution.attach(Stop).max_runtime = seconds if seconds && !execution.inline?
          yield
        end

        def on_checkpoint(execution) = execution.attach(Stop).checkpoint

        def cancelled?(execution) = execution.attach(Stop).cancelled?

        def on_error(execution, error)
          return false if !execution.cancelled? || error.is_a?(Sidekiq::Shutdown)

          execution.stop.note_cancellation(error)
          true
        end

        private

        def max_runtime(job, job_class)
          limit = job["max_runtime"].nil? ? serves_class?(job_class) : job["max_runtime"]
          return unless limit
          return limit.to_f if Core::JobOptions.life?(limit)

          Core::Report.warn("max_runtime is #{limit.inspect[0, 100]} and not #{Core::JobOptions::LIFE}, " \
                            "so the job runs without a limit")
          nil
        end
      end
    end
    private_constant :Running
  end
end
