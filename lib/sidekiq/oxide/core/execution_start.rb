# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # The part of an Execution that follows a job up to its start. It is taken by the fetch, dispatched to Sidekiq's
      # retry code once it is parsed, and started when it reaches the middleware.
      module ExecutionStart
        def taken? = !(@token || @job).nil?

        # False for a job that a plugin's fetcher took, which is in no working set.
        def own_fetch? = !@token.nil?

        def assign(job, queue_name, recoveries = 0)
          @job = job
          @queue_name = queue_name
          @recoveries = recoveries
        end

        # Parsed here only for a job that failed before it reached the middleware.
        def job_hash = @job_hash || @burial&.job || Burial.parse(@job) || {}

        # The next strike would bury the job.
        def last_attempt! = @last_attempt = true

        def awaits_dispatch? = !(@dispatched || @outcome || @expected_outcome)

        # Whether `perform` is skipped, since the job is past its deadline.
        def expired? = @expected_outcome == :skipped

        # False if the job must not start, because another process has recovered it meanwhile.
        def dispatch
          @dispatched = true
          !@last_attempt || fetcher.record_parse(@token) || give_up
        end

        def awaits_start? = @dispatched && !@job_hash && !@outcome

        # Runs the native links, which say whether the job has expired.
        def start(job_hash)
          @job_hash = job_hash
          expired = process.begin_job(self, job_hash, @queue_name.to_s, (job_hash["wrapped"] || job_hash["class"]).to_s)
          Tracing.sample_job(process, @call, job_hash) if tracing?
          expired
        end

        # For `rerun: false`. False if the job must not start, because another process may have run it.
        def start_once
          return true unless own_fetch?

          @started_once = fetcher.record_start_once(@token) || give_up
        end

        def tracing? = @server.tracing?

        # Whether the job's span is open.
        def open? = !@call.nil? && @outcome.nil?

        def trace_context = (process.trace_context(@call) if open?)

        def annotate(change) = (process.annotate(@call, change) if open?)

        private

        def give_up
          finish(:returned)
          false
        end
      end
    end
  end
end
