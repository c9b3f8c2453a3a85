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
        FIELD_PREFIX = "oxide:"

        RETURN_IF_COUNTED = <<~LUA
          local batch, jids, field, jid = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
          local state = redis.call('HGET', batch, field)
          if state == 'counted' or (state and redis.call('SISMEMBER', jids, jid) == 0) then return 1 end
        LUA
        IS_COUNTED = Core::RedisScript.new(RETURN_IF_COUNTED)

        # A batch that has succeeded is deleted, and neither script may bring its keys back.
        BEGIN_COUNT = Core::RedisScript.new(<<~LUA)
          #{RETURN_IF_COUNTED}
          if redis.call('EXISTS', batch) == 0 then return end
          redis.call('HSET', batch, field, 'counting')
          redis.call('SADD', jids, jid)
        LUA

        END_COUNT = Core::RedisScript.new(<<~LUA)
          if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 1 then redis.call('HSET', KEYS[1], ARGV[1], 'counted') end
        LUA

        # The gem adds a pending job to the parent batch each time that it counts a failure, even of the same job.
        HAS_NOT_FAILED = Core::RedisScript.new(<<~LUA)
          if redis.call('EXISTS', KEYS[1]) == 1 and redis.call('SISMEMBER', KEYS[3], ARGV[2]) == 0 then return 1 end
        LUA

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
            Sidekiq::Batch.process_failed_job(bid, jid) if bid && run(HAS_NOT_FAILED, bid, jid)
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

          def run(script, bid, jid)
            keys = ["BID-#{bid}", "BID-#{bid}-jids", "BID-#{bid}-failed"]
            script.call(["#{FIELD_PREFIX}#{jid}", jid.to_s], keys:)
          end
        end

        def process_successful_job(bid, jid)
          # Its middleware returns for an expired job too, whose work was never done.
          return process_failed_job(bid, jid) if Core::Execution.current&.expired?

          already_counted = SidekiqBatch.run(BEGIN_COUNT, bid, jid)
          return if already_counted

          super
          SidekiqBatch.run(END_COUNT, bid, jid)
        end

        # A job that has succeeded once is no longer pending, even if its repeat fails.
        def process_failed_job(bid, jid)
          super unless SidekiqBatch.run(IS_COUNTED, bid, jid)
        end
      end
    end
  end
end
