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

          def install
            @installed = true
            @untraced = false
            Patches.install_in_api
            chain = Sidekiq.default_configuration.client_middleware
            chain.prepend(self) unless chain.exists?(self)
          end

          def uninstall
            @installed = false
            Sidekiq.default_configuration.client_middleware.remove(self)
          end

          def installed? = @installed

          # Whether this middleware, were it the only one, would do nothing for the job.
          def idle_for?(job) = @untraced && !JobOptions.used_by?(job)
        end

        def call(_job_class, job, queue, _pool, &)
          Patches.install_in_client
          due = PushRecording.due?(job)
          JobOptions.normalize(job) if !due && JobOptions.used_by?(job)
          return prepare_tests(job).then(&) if Setup.testing?

          process = Instance.current.process
          tracing = process.tracing?
          ClientMiddleware.untraced = !tracing
          execution = Execution.current
          execution&.pass_on(job, Expiry::DEADLINE)
          ambient = due ? DUE : (Tracing.ambient(execution) if tracing)
          call = process.begin_push(job, queue.to_s, (job["wrapped"] || job["class"]).to_s, ambient)
          push(process, call, job, queue) do
            Tracing.sample_push(process, call, job, execution) if tracing
            yield
          end
        end

        private

        def prepare_tests(job)
          needs_execution = job["expires_in"] || job["unique_for"] || Limits::RuleRegistry.any? ||
                            Transactions.possible?
          ServerMiddleware.install_for_testing if needs_execution
        end

        def push(process, call, job, queue)
          pushed = yield
        rescue Exception => e # rubocop:disable Lint/RescueException -- The span must end, and it is raised on.
          raised = Tracing.describe(Encryption.sealed(job, e))
          raise
        ensure
          rerouted_to = job["queue"].to_s unless job["queue"] == queue
          pushed ? process.accept_push(call, rerouted_to) : process.refuse_push(call, raised)
          Instance.current.report_events
          note_dropped(job) unless pushed || raised
        end

        # Another gem's poller has taken a job out of its set before it pushes it again. Ours ends it in the script that
        # removes it, and a running job's end is told by its settlement.
        def note_dropped(job)
          execution = Execution.current
          return execution.note_dropped_successor if execution&.succeeded_by?(job)

          Ending.gone(Ending::Copies.ties_of(job), "retry") unless PushRecording.due?(job)
        end
      end
    end
  end
end
