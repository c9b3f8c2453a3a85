# frozen_string_literal: true

require_relative "backend"
require_relative "payload"

module Sidekiq
  module Oxide
    module Core
      # The outermost client middleware. It checks the job's options, and runs the native links that must surround the
      # app's own middleware, such as the push's span. What follows the middleware is in Push.
      class ClientMiddleware
        DUE = { "due" => true }.freeze

        class << self
          # Set by a push that has found tracing to be off.
          attr_writer :untraced

          def install(chain)
            @untraced = false
            chain.prepend(self) unless chain.exists?(self)
          end

          # Whether this middleware, were it the only one, would do nothing for the job.
          def idle_for?(job) = @untraced && !JobOptions.used_by?(job)
        end

        def call(_job_class, job, queue, _pool, &)
          Patches.install_in_client
          is_due = Push::Recording.due?(job)
          JobOptions.check(job) if !is_due && JobOptions.used_by?(job)
          process = Backend.process or return prepare_tests(job).then(&)

          ClientMiddleware.untraced = !process.tracing?
          span = Features.call(:push_span, job).first if process.tracing?
          call = process.begin_push(job, queue.to_s, Payload.class_name(job), is_due ? DUE : span&.parent)
          push(process, call, span, job, queue, &)
        end

        private

        def prepare_tests(job)
          ServerMiddleware.install_for_testing if Features.call(:acts_in_tests?, job).any? || Transactions.possible?
        end

        def push(process, call, span, job, queue)
          span&.sample(process, call)
          pushed = yield
        rescue Exception => e # rubocop:disable Lint/RescueException -- The span must end, and it is raised on.
          error = e
          raise
        ensure
          rerouted_to = job["queue"].to_s unless job["queue"] == queue
          pushed ? process.accept_push(call, rerouted_to) : process.refuse_push(call, error && span&.describe(error))
          Instance.current.report_events
          note_stopped(job) unless pushed || error
        end

        # A running job's end is told by its settlement, and a due job's by the script that removes it from its set.
        def note_stopped(job)
          successor = Execution.current&.successor
          return successor.note_dropped if successor&.is?(job)

          Features.call(:on_push_stopped, job) unless Push::Recording.due?(job)
        end
      end
    end
  end
end
