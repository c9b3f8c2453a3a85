# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Plugins
      # activejob-uniqueness takes a lock at the push, another while the job runs, or both, and frees them in Active
      # Job's callbacks. Those never run for a job that expires or that we bury, and a crash leaves the running lock
      # behind.
      module ActiveJobUniqueness
        FREE_LOCKS = lambda { |job, error|
          next unless error in PoisonPill | JobInterrupted | ThreadKilled | BadPayload

          # The lock's key is made from the job's arguments, and loading those runs the app's code.
          Sidekiq.default_configuration[:reloader].call { free_locks(job) }
        }

        # A running lock has a random value, so a recovered job would take its own for a twin's, and be dropped.
        # This stores the jid instead. Redlock grants a lock again to whoever knows its value.
        module OwnedRunningLock
          def lock(resource:, ttl:, event: :lock)
            jid = job.provider_job_id if event == :runtime_lock
            granted = jid && lock_manager.lock(resource, ttl, extend: { value: jid })
            return super unless granted

            instrument(event, resource:, ttl:)
            granted
          end
        end

        # Its patch of Sidekiq names the lock of a deleted or dead job by the stored arguments, which may be encrypted.
        module PlainArguments
          def self.install
            ::ActiveJob::Uniqueness.singleton_class.prepend(self) if defined?(::ActiveJob::Uniqueness)
          end

          def unlock_sidekiq_job!(job)
            super(job["encrypt"] ? job.merge("args" => Encryption.decrypted_args(job)) : job)
          rescue DecryptionError => e
            Core::Report.warn("activejob-uniqueness keeps any lock of job #{job["jid"]} until it expires (#{e.class})")
          end
        end

        class << self
          def loaded? = defined?(::ActiveJob::Uniqueness::Strategies)

          def install(config)
            strategies::Base.prepend(OwnedRunningLock)
            config.death_handlers << FREE_LOCKS unless config.death_handlers.include?(FREE_LOCKS)
          end

          # Frees what the job would have freed by running. An `until_expired` lock stays, as does a twin's running
          # lock.
          def free_locks(job)
            strategy = strategy_of(job) or return
            strategy.unlock(resource: strategy.lock_key) if frees_push_lock?(strategy)
            running_key = running_key(strategy)
            strategy.lock_manager.unlock({ resource: running_key, value: job["jid"] }) if running_key
          rescue StandardError => e
            Core::Report.warn("activejob-uniqueness keeps any lock of job #{job["jid"]} until it expires (#{e.class})")
          end

          private

          def strategies = ::ActiveJob::Uniqueness::Strategies

          def strategy_of(job)
            data = Core::ActiveJobSupport.data(job) or return
            active_job = ::ActiveJob::Base.deserialize(data)
            return unless active_job.lock_strategy_class

            active_job.serialized_arguments = Encryption.decrypted_args(job).first["arguments"]
            active_job.send(:deserialize_arguments_if_needed)
            active_job.lock_strategy
          end

          def frees_push_lock?(strategy)
            [strategies::UntilExecuting, strategies::UntilExecuted, strategies::UntilAndWhileExecuting].any? do |kind|
              strategy.is_a?(kind)
            end
          end

          def running_key(strategy)
            case strategy
            when strategies::UntilAndWhileExecuting then strategy.runtime_lock_key
            when strategies::WhileExecuting then strategy.lock_key
            end
          end
        end
      end
    end
  end
end
