# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Limiter
      # `retry_on`, `discard_on` and `rescue_from` are inside the `perform` that Sidekiq calls. This hides a refusal
      # from all of them but those that name it.
      #
      # @api private
      module ActiveJobRefusals
        # For a mailer, which has handlers of its own inside the job that delivers it.
        module Mailer
          def rescue_with_handler(error)
            ActiveJobRefusals.hidden?(error) ? ActiveJobRefusals.pass_on(self, error) : super
          end
        end

        class << self
          def install
            ActiveSupport.on_load(:action_mailer) { Core::Patches.apply(self, Mailer) }
            ActiveSupport.on_load(:active_job) do
              Core::Patches.apply(self, Handlers)
              Core::Patches.apply(::ActiveJob::Continuable, Continuation) if defined?(::ActiveJob::Continuable)
            end
          end

          # Whether this is the job that a worker has fetched, and not one that it runs with `perform_now`.
          def fetched?(job) = Core::Execution.fetched&.active_job?(job.job_id)

          # An OverLimit or a Snooze that ends the job's waiting is hidden too, so that Sidekiq keeps the job.
          # Under Sidekiq::Testing no job is rescheduled, so the test gets the error.
          def hidden?(error)
            return false unless Rescheduling.refusal?(error)

            fetched = Core::Execution.current&.fetched_execution
            return SLOTS.current.passes_refusals_on? unless fetched

            Rescheduling.own_refusal?(error) || Rescheduling.new(fetched, error).allowed?
          end

          # Gives the error to the last handler that names it. If there is none, it yields, or else raises.
          def pass_on(owner, error)
            _name, handler = owner.rescue_handlers.reverse_each.find { |name, _| names?(owner, name, error) }
            return block_given? ? yield : raise(error) unless handler

            handler = owner.method(handler) if handler.is_a?(Symbol)
            owner.instance_exec(*([error] unless handler.arity.zero?), &handler)
            error
          end

          private

          def names?(owner, name, error)
            named = owner.class.const_get(name)
            error.is_a?(named) && Rescheduling.refusals.any? { named <= _1 }
          rescue NameError
            false
          end
        end

        module Handlers
          # A result other than nil tells Active Job that the error is handled, so it logs and discards nothing.
          def rescue_with_handler(error)
            return super unless Rescheduling.refusal?(error)

            handled = oxide_wait(Core::Execution.current, error) if ActiveJobRefusals.fetched?(self)
            handled || (ActiveJobRefusals.hidden?(error) ? ActiveJobRefusals.pass_on(self, error) : super)
          end

          private

          # Nil if the job may not wait.
          def oxide_wait(execution, error)
            advanced = oxide_advanced?(execution)
            rescheduling = Rescheduling.new(execution, error, advanced:)
            return unless rescheduling.allowed?

            ActiveJobRefusals.pass_on(self, error) do
              # The app's middleware sees the Wait, and an error tracker the result of `perform`.
              shown = Encryption.sealed(execution.job_hash, error)
              advanced ? rescheduling.call { oxide_resume(_1) } : execution.late_error = Wait.new(shown)
              shown
            end
          end

          # For Rails' continuations and the job-iteration gem.
          def oxide_advanced?(execution)
            return continuation.advanced? if defined?(::ActiveJob::Continuable) && is_a?(::ActiveJob::Continuable)

            respond_to?(:cursor_position) &&
              cursor_position != Encryption.decrypted_args(execution.job_hash).first["cursor_position"]
          end

          # Their progress is kept in the payload, so it takes a new push.
          def oxide_resume(time)
            # The next run adds one, and a wait must not count toward `max_resumptions`.
            self.resumptions -= 1 if respond_to?(:resumptions=)
            retry_job(wait_until: time)
          end
        end

        # For ActiveJob::Continuable, which resumes after any error that follows progress, as one of `max_resumptions`.
        module Continuation
          private

          def resume_job(cause)
            error = cause.is_a?(Hash) ? cause[:exception] : cause
            return super unless ActiveJobRefusals.fetched?(self)

            waits = Rescheduling.new(Core::Execution.current, error, advanced: true).allowed?
            waits || Rescheduling.own_refusal?(error) ? raise(error) : super
          end
        end
      end
    end
  end
end
