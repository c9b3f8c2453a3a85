# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Plugins
      # sidekiq-batch lowers a batch's count of pending jobs each time one of them succeeds. A job whose process dies
      # between that and the ack runs again, and would be counted twice, so the batch would call back early.
      #
      # So each job gets a field in the batch's hash: "counting" before the gem counts it, and "counted" after. A crash
      # can come between the two. The batch's set of jids then tells, as the gem removes the jid when it counts. That
      # set alone would not do: the gem fills it only after the last push, when some jobs may be done already.
      module SidekiqBatch
        COUNT = Core::RedisScript.new("sidekiq_batch/count")

        # Its middleware never sees how a job that we bury ends, so the batch would never complete.
        COUNT_BURIAL = lambda { |job, error|
          count_as_failed(job) if error in PoisonPill | JobInterrupted | ThreadKilled
        }

        class << self
          # Sidekiq Pro has a class of the same name.
          def loaded?
            defined?(Sidekiq::Batch::Middleware::ServerMiddleware) &&
              %i[process_successful_job process_failed_job].all? { |name| Sidekiq::Batch.respond_to?(name) }
          end

          def install(config)
            Sidekiq::Batch.singleton_class.prepend(self)
            config.death_handlers << COUNT_BURIAL unless config.death_handlers.include?(COUNT_BURIAL)
          end

          def count_as_failed(job)
            bid, jid = job.values_at("bid", "jid")
            # The gem adds a pending job to the parent batch each time that it counts a failure, even of the same job.
            Sidekiq::Batch.process_failed_job(bid, jid) if bid && run(:has_not_failed, bid, jid)
          end

          # Whether this is that gem's `bid`, `batch` or `valid_within_batch?`, which raise outside its own batches.
          def owns?(method) = method&.owner&.name == "Sidekiq::Batch::Extension::Worker"

          # Its client middleware counts every job that it sees while one of its batches is open.
          def outside
            batch = Thread.current[:batch] if loaded?
            Thread.current[:batch] = nil if batch
            yield
          ensure
            Thread.current[:batch] = batch if batch
          end

          def run(step, bid, jid)
            COUNT.call(step:, jid: jid.to_s, batch: "BID-#{bid}", jids: "BID-#{bid}-jids", failed: "BID-#{bid}-failed")
          end
        end

        def process_successful_job(bid, jid)
          # Its middleware returns for an expired job too, whose work was never done.
          return process_failed_job(bid, jid) if Core::Execution.current&.expected == :skipped

          already_counted = SidekiqBatch.run(:begin, bid, jid)
          return if already_counted

          super
          SidekiqBatch.run(:end, bid, jid)
        end

        # A job that has succeeded once is no longer pending, even if its repeat fails.
        def process_failed_job(bid, jid)
          super unless SidekiqBatch.run(:is_counted, bid, jid)
        end
      end
    end
  end
end
