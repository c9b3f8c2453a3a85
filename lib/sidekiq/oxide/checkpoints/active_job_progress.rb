# frozen_string_literal: true

require_relative "../core/part"
require_relative "../encryption"
require_relative "../rerun"

module Sidekiq
  module Oxide
    module Checkpoints
      # Writes an Active Job's progress into its payload in the working set, as a push of the job would carry it.
      class ActiveJobProgress < Core::Part
        SAVE = Core::RedisScript.new("checkpoints/save")
        # These describe a push, and this is none.
        OF_THE_PUSH = %w[job_id provider_job_id queue_name priority executions locale timezone enqueued_at
                         scheduled_at].freeze
        PROGRESS = %w[continuation resumptions cursor_position attributes arguments exception_executions].freeze

        def initialize(execution)
          super
          @job = Sidekiq.load_json(execution.job)
          @fetched = Encryption::ActiveJobData.decrypted(Core::ActiveJobSupport.data(@job), Encryption.name_of(@job))
        end

        def save(active_job)
          data = @fetched.merge(changes_of(active_job))
          # A cursor can be changed in place, so only its text can be compared.
          text = Sidekiq.dump_json(data)
          return if text == @saved

          write(Rerun.as_stored(@execution, stored(data)))
          @saved = text
        end

        private

        # An app's `serialize` can add the job's own state, which later steps need. It can also add the tenant of the
        # moment, which a step may have switched. A job that has never run has the second kind only.
        def changes_of(active_job)
          changes = active_job.serialize.except(*OF_THE_PUSH).reject { |key, value| @fetched[key] == value }
          return changes if (changes.keys - PROGRESS).empty?

          ambient = blank_data(active_job.class).except(*PROGRESS)
          changes.reject { |key, value| ambient.key?(key) && ambient[key] == value }
        end

        def blank_data(job_class)
          job_class.new.serialize
        rescue StandardError
          {}
        end

        def stored(data)
          rest = @job["args"].drop(1)
          is_secret = Encryption.wanted_by?(@job) || Encryption.wanted_by_class?(@execution.job_class)
          return @job.merge("args" => [data, *rest]) unless is_secret

          Encryption.require_keys(@job["wrapped"])
          @job.merge("encrypt" => true, "args" => [Encryption::ActiveJobData.encrypted(data, @job["wrapped"]), *rest])
        end

        # A job can be inside `Sidekiq::Client.via`, which names another Redis.
        def write(job)
          server = @execution.server
          Core::Compat.own_redis_pool(Thread.current[:sidekiq_capsule] || server.config).with do |redis|
            SAVE.call_on(redis, working: "#{Native::Keys::WORKING_PREFIX}#{server.identity}", token: @execution.token,
                                strikes: @execution.recoveries, queue: @execution.queue_name,
                                payload: Sidekiq.dump_json(job))
          end
        end
      end
    end
  end
end
