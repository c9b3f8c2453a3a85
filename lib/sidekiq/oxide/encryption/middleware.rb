# frozen_string_literal: true

require_relative "cursor"
require_relative "retry_blocks"

module Sidekiq
  module Oxide
    module Encryption
      # Has `perform` decrypt its own arguments and seal its own error, so that middleware, error handlers and retries
      # never see the plain text. It is not in the chain itself: the feature's step calls it, or else WhenOff.
      class Middleware
        # These call `ActiveJob::Base.execute`, which decrypts later still.
        ACTIVE_JOB_WRAPPERS = %w[Sidekiq::ActiveJob::Wrapper
                                 ActiveJob::QueueAdapters::SidekiqAdapter::JobWrapper].freeze

        def call(instance, job, queue, &block)
          return yield unless Encryption.wanted_by?(job)

          ActiveJobPatch.install if job["wrapped"]
          decrypt_in_perform(instance, job) unless ACTIVE_JOB_WRAPPERS.include?(instance.class.name) && job["wrapped"]
          instance.extend(Encryption::Cursor) if instance.is_a?(Job::Iterable) && Encryption.active?
          # The caller of `perform_inline` has the secret, and gets the real error.
          return yield if instance.is_a?(Job) && instance._context.nil?

          Encryption::RetryBlocks.install(Core::JobOptions.class_of(instance, job))
          Encryption::Hooks.install_for_jobs
          instance.singleton_class.prepend(Sealing)
          keeping_undecryptable(instance, job, queue) { Encryption::SealedError.sealing(&block) }
        end

        module Sealing
          def perform(*) = Encryption::SealedError.sealing { super }

          # Reporters write out the instance, whose variables may now contain the secret.
          def inspect = "#<#{self.class} jid=#{jid}>"
        end

        private

        def decrypt_in_perform(instance, job)
          ciphertext = Encryption.ciphertext(job) or return

          instance.define_singleton_method(:perform) do |*arguments|
            super(*Arguments.decrypted(arguments, ciphertext, Encryption.name_of(job)))
          end
        end

        # Sidekiq would drop a job with `retry: false`. One that our fetch took is buried with its ack instead.
        def keeping_undecryptable(instance, job, queue)
          retries = job["retry"].nil? ? instance.class.get_sidekiq_options["retry"] : job["retry"]
          payload = Sidekiq.dump_json(job) unless retries || Core::Execution.fetched&.own_fetch?
          yield
        rescue DecryptionError => e
          bury(payload, queue, e) if payload
          raise
        end

        # This thread may have the only copy. So it keeps the job until Redis takes it, or the shutdown puts it back.
        def bury(payload, queue, error)
          _, at, entry = Core::Burial.new(payload, queue).failed_with(error).effects.first
          (1..).each do |attempt|
            break Sidekiq.redis { _1.call("ZADD", "dead", at, entry) }
          rescue *REDIS_ERRORS => e
            if attempt == 1
              Core::Report.warn("the job cannot be decrypted, and waits for Redis to bury it: #{e.message}")
            end
            sleep 1
          end
          Core::Execution.fetched&.note_failure(error)
          Core::Execution.fetched&.finish(:dead)
        end
      end
    end
  end
end
