# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Unique
      # Has an Active Job say whether its push was dropped. Sidekiq's adapters report any push that did not raise as a
      # success, and tell the jobs of `perform_all_later` nothing.
      #
      # A push has only the job's data, but the id in there is the very string that the job has.
      module EnqueueStatus
        # By that string, for as long as its job lives.
        @written = ObjectSpace::WeakMap.new

        class << self
          attr_reader :written

          def note(job, is_written)
            id = Core::ActiveJobSupport.id(job)
            return unless id && defined?(::ActiveJob::Base)

            Core::Patches.apply(::ActiveJob::Base, self)
            written[id] = is_written
          end

          def duplicate?(active_job) = written[active_job.job_id] == false
        end

        # Rails begins each enqueue with false.
        def successfully_enqueued=(value)
          EnqueueStatus.written[job_id] = nil if !value && EnqueueStatus.written.key?(job_id)
          super
        end

        def successfully_enqueued? = EnqueueStatus.written[job_id].nil? ? super : EnqueueStatus.written[job_id]

        def enqueue_error
          return super unless EnqueueStatus.duplicate?(self)

          ::ActiveJob::EnqueueError.new("an equal job holds its unique lock")
        end
      end
    end
  end
end
