# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Active Job handles some failures itself and then returns, so Sidekiq sees a success. Its events say otherwise.
      module ActiveJobSupport
        class << self
          def install
            return if @installed || !defined?(ActiveSupport::Notifications)

            @installed = true
            Features.call(:on_active_job) if defined?(ActiveSupport.on_load)
            on("discard") { |execution, error| execution.expect(:discarded, error) }
            on("retry_stopped") { |execution, error| execution.expect(:discarded, error) }
            # Without an error, the job has asked to run again, as a continuation does.
            on("enqueue_retry") { |execution, error| execution.expect(:retried, error) if error }
          end

          # The id that stays the same through `retry_on`, unlike the jid. Nil for any other kind of job.
          def id(job) = data(job)&.fetch("job_id", nil)

          # The job as Active Job has serialized it. Nil for any other kind of job.
          def data(job)
            arguments = job["args"] if job["wrapped"]
            arguments.first if arguments.is_a?(Array) && arguments.first.is_a?(Hash)
          end

          private

          def on(event)
            ActiveSupport::Notifications.subscribe("#{event}.active_job") do |*, payload|
              execution = Execution.current
              # A job can run others with `perform_now`, whose events are not its own.
              yield execution, payload[:error] if execution&.active_job?(payload[:job].job_id)
            end
          end
        end
      end
    end
  end
end
