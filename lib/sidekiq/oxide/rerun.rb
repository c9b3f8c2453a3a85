# frozen_string_literal: true

require_relative "core/part"
require_relative "replicas"

module Sidekiq
  module Oxide
    # `sidekiq_options rerun: false`
    module Rerun
      # Marks an attempt whose start Redis has recorded.
      class Started < Core::Part; end

      class << self
        def options = %w[rerun]

        def check_options(job)
          Core::JobOptions.refuse(job, "rerun", "true or false") unless job["rerun"] in true | false | nil
        end

        def job_fields = options

        def serves_class?(job_class) = Core::JobOptions.class_option(job_class, "rerun") == false

        # Whether the job may start again after an interruption.
        def allowed?(job, job_class) = job["rerun"].nil? ? !serves_class?(job_class) : job["rerun"] != false

        # Redis is told of the start first. It refuses if another process has recovered the job, and may have run it.
        def before_perform(execution, _instance)
          return yield if !execution.own_fetch? || allowed?(execution.job_hash, execution.job_class)

          recorded = Native::Rerun.record_start(execution.server.fetcher, execution.token)
          return false unless Replicas.start?(execution, once: true, recorded:)

          execution.attach(Started)
          yield
        end

        # For a job that is written to its working set again. `src/features/rerun/` looks for the mark at the start.
        def as_stored(execution, job) = execution.part(Started) ? { "oxide_started" => true, **job } : job

        def burial_if_interrupted(execution) = (burial(execution) if execution.part(Started))

        # A crash has interrupted the job in another process.
        def on_verdict(execution, verdict)
          execution.bury(burial(execution)) if verdict == :interrupted
          verdict == :interrupted
        end

        private

        def burial(execution)
          reason = "was interrupted after it had started, and is not run again because it has rerun: false"
          Core::Burial.new(execution.job, execution.queue_name).of_job(JobInterrupted, reason)
        end
      end
    end
    private_constant :Rerun
  end
end
