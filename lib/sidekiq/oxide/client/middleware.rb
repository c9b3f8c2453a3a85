# frozen_string_literal: true

module Sidekiq
  module Oxide
    # The door to the native links around each push.
    class ClientMiddleware
      DUE = { "due" => true }.freeze

      class << self
        def install
          chain = Sidekiq.default_configuration.client_middleware
          chain.prepend(self) unless chain.exists?(self)
        end

        def uninstall = Sidekiq.default_configuration.client_middleware.remove(self)

        # Marks this thread's pushes as jobs that have come due, which are not new.
        def pushing_due_jobs! = Thread.current[:oxide_due] = true
      end

      def call(_job_class, job, queue, _pool, &)
        due = Thread.current[:oxide_due]
        JobOptions.normalize(job) if !due && (job["report_after"] || job["expires_in"])
        return yield if Setup.testing?

        process = Instance.current.process
        attempt = Attempt.current
        attempt&.hand_over(job, Attempt::DEADLINE)
        ambient = due ? DUE : (Tracing.ambient(attempt) if process.tracing?)
        call = process.begin_push(job, queue.to_s, (job["wrapped"] || job["class"]).to_s, ambient)
        push(process, call, job, queue, &)
      end

      private

      def push(process, call, job, queue)
        pushed = yield
      rescue Exception => e # rubocop:disable Lint/RescueException -- The span must end, and it is raised on.
        process.fail_push(call, Tracing.describe(e))
        raise
      ensure
        process.end_push(call, pushed ? true : false, (job["queue"].to_s unless job["queue"] == queue)) unless e
        Instance.current.report_events
      end
    end
    private_constant :ClientMiddleware
  end
end
