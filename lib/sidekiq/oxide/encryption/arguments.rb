# frozen_string_literal: true

require_relative "active_job_data"

module Sidekiq
  module Oxide
    module Encryption
      # Where a job's arguments have their ciphertext: in place of the job's own last one or, for an Active Job, in its
      # data. No method changes what it is given.
      module Arguments
        # What Sidekiq's Web UI shows for an encrypted argument.
        PLACEHOLDER = "[encrypted data]"
        # A field of the job, where its secret is not its last argument: the secret's index, or false for none. Only
        # false is stored, since a ciphertext can be found without it.
        POSITION = "oxide_secret"

        class << self
          def ciphertext?(value) = value.is_a?(String) && value.b.start_with?(Native::Keyring::PREFIX)

          # Nil if the arguments are in clear.
          def ciphertext(job)
            data = Encryption::ActiveJobData.of(job)
            return Encryption::ActiveJobData.ciphertext(data) if data

            ciphertext_position(job)&.then { job["args"][_1] }
          end

          # Middleware may have appended arguments to the encrypted one.
          def ciphertext_position(job)
            arguments = Array.try_convert(job["args"]) or return
            return arguments.size - 1 if ciphertext?(arguments.last)

            arguments.rindex { |value| ciphertext?(value) && Native::Keyring.well_formed?(value) }
          end

          # Of the argument that is to be encrypted, if there is one.
          def position(job)
            position = job.fetch(POSITION, job["args"].size - 1)
            position if position.is_a?(Integer) && position.between?(0, job["args"].size - 1)
          end

          # What is to be encrypted.
          def secret(job)
            Encryption::ActiveJobData.of(job)&.[]("arguments") || position(job)&.then { job["args"][_1] }
          end

          def encrypted(job)
            data = Encryption::ActiveJobData.of(job)
            return replace(job, 0, Encryption::ActiveJobData.encrypted(data, job["wrapped"])) if data

            replace(job, position(job), Encryption.encrypt(secret(job)))
          end

          # Middleware may have added arguments or moved them, so the ciphertext is known by its value. The others are
          # copies, since the job may put its secret into one, and handlers and the log are given Sidekiq's own.
          def decrypted(arguments, ciphertext, subject)
            arguments.map do |value|
              if value.is_a?(Hash) && Encryption::ActiveJobData.ciphertext(value) == ciphertext
                Encryption::ActiveJobData.decrypted(value, subject)
              else
                value == ciphertext ? Encryption.decrypt(ciphertext, subject) : copy(value)
              end
            end
          end

          # With a placeholder for the secret, whether that is encrypted yet or not.
          def shown(job)
            data = Encryption::ActiveJobData.of(job)
            return replace(job, 0, Encryption::ActiveJobData.shown(data, job["wrapped"])) if data

            secrets = [position(job), ciphertext_position(job)]
            job["args"].map.with_index { |value, index| secrets.include?(index) ? PLACEHOLDER : value }
          end

          private

          def copy(value)
            case value
            when Hash then value.dup.transform_values! { copy(_1) }
            when Array then value.map { copy(_1) }
            when String then value.dup
            else value
            end
          end

          def replace(job, index, value) = job["args"].dup.tap { _1[index] = value }
        end
      end
    end
  end
end
