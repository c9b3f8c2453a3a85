# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Plugins
      # Does for our fetch what sidekiq-throttled does for Sidekiq's.
      module Throttling
        PATCHES = "Sidekiq::Throttled::Patches::"

        # Its middleware frees a job's concurrency slot. A job that a crash interrupted is buried without running any.
        FREE_SLOT = lambda { |job, error|
          Throttled::Middlewares::Server.new.call(nil, job, nil) { nil } if error in PoisonPill | JobInterrupted
        }

        # Its own way pushes a copy, which a crash before the ack would double.
        module AtomicRequeue
          private

          def re_enqueue_throttled(work, target_queue)
            return super unless work.is_a?(Core::Execution) && [work.queue, work.queue_name].include?(target_queue)

            work.finish(:returned, [[:queue_back]])
          end

          # Its own way pushes a new job with the same arguments, which no batch, waiter or lock would know.
          def reschedule_throttled(work, target_queue)
            job = work.job_hash if work.is_a?(Core::Execution)
            return super unless job&.keys&.intersect?(Core::Push.ties)

            job = job.merge("queue" => target_queue.delete_prefix("queue:"))
            at = Time.now.to_f + retry_in(work)
            effects = Core::Features.all.effects_of(job, :continued, at)
            work.finish(:continued, [[:schedule, at, Sidekiq.dump_json(job)], *effects])
          end
        end

        class << self
          # Versions before 1.5 have no way to requeue for another fetcher.
          def supported? = defined?(Sidekiq::Throttled) && Throttled.respond_to?(:requeue_throttled)

          def covers?(patch) = supported? && patch.name&.start_with?(PATCHES)

          def install(config)
            config.death_handlers << FREE_SLOT unless config.death_handlers.include?(FREE_SLOT)
            Core::Fetch.prepend(self)
            Throttled::Strategy.prepend(AtomicRequeue)
          end
        end

        def retrieve_work
          return super unless @fetcher

          cooldown = Throttled.cooldown
          cooling = cooldown ? cooldown.queues : []
          @fetcher.avoid(@position, @cooling = cooling) unless cooling == @cooling
          work = super
          admit_unless_throttled(work, cooldown) if work
        end

        private

        def admit_unless_throttled(work, cooldown)
          return work.tap { cooldown&.notify_admitted(work.queue) } unless Throttled.throttled?(work.job)

          cooldown&.notify_throttled(work.queue)
          Throttled.requeue_throttled(work)
          # Unless it went back to its own queue, the plugin has pushed a copy.
          work.finish(:continued) if work.is_a?(Core::Execution)
          nil
        rescue *REDIS_ERRORS
          work.requeue
          raise
        end
      end
    end
  end
end
