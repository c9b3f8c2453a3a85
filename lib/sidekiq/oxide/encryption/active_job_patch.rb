# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Encryption
      # Active Job logs a job's arguments, errors and cursors by itself, before Sidekiq sees any of them.
      module ActiveJobPatch
        # What may be shown of a job.
        IDENTITY = %i[@job_id @provider_job_id @queue_name @priority @executions @locale @timezone @enqueued_at
                      @scheduled_at].freeze

        class << self
          def install
            return if @installed || !defined?(ActiveSupport.on_load)

            @installed = true
            ActiveSupport.on_load(:active_job) do
              Core::Patches.apply(self, Events)
              Core::Patches.apply(singleton_class, ClassMethods)
            end
          end

          # A job that an encrypted one runs or pushes may well be given its secret.
          def secret?(job_class) = Encryption.wanted_by_class?(job_class) || Encryption.inside_job?

          # For a reporter that would write out the whole job.
          def stand_in(job)
            job.class.allocate.tap do |shown|
              (IDENTITY & job.instance_variables).each do |name|
                shown.instance_variable_set(name, job.instance_variable_get(name))
              end
              shown.arguments = [Arguments::PLACEHOLDER]
            end
          end

          # An event's payload. All but the error are a continuation's, and show its cursor.
          def shown_event(payload)
            payload.to_h do |key, value|
              case key
              when :error then [key, Encryption::SealedError.of(value)]
              when :description then [key, Arguments::PLACEHOLDER]
              when :step, :current_step then [key, without_cursor(value)]
              else [key, value]
              end
            end
          end

          private

          def without_cursor(step)
            return step unless step.instance_variable_defined?(:@cursor)

            step.dup.tap do |shown|
              %i[@cursor @initial_cursor].each { shown.instance_variable_set(_1, Arguments::PLACEHOLDER) }
            end
          end
        end

        module Events
          # Active Job's log, and whatever else subscribes to its events, get the sealed error. `retry_on` and
          # `rescue_from` do not go by events, and have the real one.
          def instrument(operation, payload = {}, &block)
            return super unless Encryption.active? && ActiveJobPatch.secret?(self.class)

            begin
              super(operation, ActiveJobPatch.shown_event(payload)) do |*arguments|
                Encryption::SealedError.sealing { block&.call(*arguments) }
              end
            rescue Encryption::SealedError => e
              real = Encryption::SealedError.real(e)
              raise real, cause: real.cause unless operation == :perform && is_a?(Fetched)

              # Error trackers wrap `perform_now`, and now read these.
              self.arguments = [Arguments::PLACEHOLDER]
              raise
            end
          end
        end

        # For one job that was stored encrypted.
        module Fetched
          private

          # The job-iteration gem logs these.
          def instrumentation_tags = super.merge(cursor_position: Arguments::PLACEHOLDER)
        end

        module ClassMethods
          # Error trackers wrap `execute`, which calls this. So the data that they record is still encrypted.
          def deserialize(data)
            return super unless data.is_a?(Hash) && Encryption::ActiveJobData.ciphertext(data)

            subject = "#{data["job_class"]} job #{data["provider_job_id"]}"
            super(Encryption::ActiveJobData.decrypted(data, subject)).extend(Fetched)
          end

          # Active Job's own switch for sensitive arguments.
          def log_arguments? = super && !ActiveJobPatch.secret?(self)
        end
      end
    end
  end
end
