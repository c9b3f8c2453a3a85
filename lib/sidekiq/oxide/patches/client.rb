# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Patches
      # Client middleware cannot tell whether a job reaches Redis: it may yet be cancelled, refused or run inline.
      # These two methods come after it, for single and bulk pushes alike.
      module Client
        private

        def raw_push(jobs) = Push.call(jobs, redis_pool) { super }

        def atomic_push(pipeline, jobs) = super(PushRecording.connection(pipeline, redis_pool), jobs)
      end
    end
  end
end
