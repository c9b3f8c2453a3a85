# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Patches
      # Settles the jobs that Sidekiq neither acknowledges nor requeues, and sees each failure before it is reported.
      module Processor
        def handle_exception(error, context = {})
          case context[:context]
          when "Job raised exception" then return unless Failure.new(error, context).note_handled(job&.queue_name)
          when "Internal exception!" then return unless Failure.new(error, context).note_unhandled(job)
          end
          super
        end

        private

        def process(work)
          super
        ensure
          (stopping? ? work.requeue : work.hold) if work.is_a?(UnitOfWork) && !work.settled?
        end
      end
    end
  end
end
