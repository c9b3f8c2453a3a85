# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Does for our fetch what sidekiq-throttled does for Sidekiq's.
    module Throttling
      PATCHES = "Sidekiq::Throttled::Patches::"

      # Its middleware frees a job's concurrency slot, and a pill is buried without running any.
      FREE_SLOT = lambda { |job, error|
        Throttled::Middlewares::Server.new.call(nil, job, nil) { nil } if error.is_a?(PoisonPill)
      }

      # Its own way pushes a copy, which a crash before the ack would double.
      module AtomicRequeue
        private

        def re_enqueue_throttled(work, target_queue)
          work.is_a?(UnitOfWork) && [work.queue, work.queue_name].include?(target_queue) ? work.postpone : super
        end
      end

      class << self
        # Versions before 1.5 have no way to requeue for another fetcher.
        def supported? = defined?(Sidekiq::Throttled) && Throttled.respond_to?(:requeue_throttled)

        def covers?(patch) = supported? && patch.name&.start_with?(PATCHES)

        def install(config)
          config.death_handlers << FREE_SLOT unless config.death_handlers.include?(FREE_SLOT)
          Fetch.prepend(self)
          Throttled::Strategy.prepend(AtomicRequeue)
        end
      end

      def retrieve_work
        return super unless @worker

        cooldown = Throttled.cooldown
        cooling = cooldown ? cooldown.queues : []
        @worker.avoid(@position, @cooling = cooling) unless cooling == @cooling
        work = super or return
        return put_back(work, cooldown) if Throttled.throttled?(work.job)

        cooldown&.notify_admitted(work.queue)
        work
      end

      private

      def put_back(work, cooldown)
        cooldown&.notify_throttled(work.queue)
        Throttled.requeue_throttled(work)
        work.acknowledge
      ensure
        work.hold
      end
    end
    private_constant :Throttling
  end
end
