# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Encryption
      # Which argument is the secret is known before the client middleware, but it is encrypted last of all, so that
      # a unique lock is named by the plain text.
      module PushStep
        POSITION = Arguments::POSITION

        class << self
          # Sidekiq gives a job that is pushed by its class's name none of that class's options.
          def wanted_by_name?(item)
            name = Core::Payload.class_of(item)
            name.is_a?(String) && !item.key?("encrypt") && Core::Push.new_job?(item) && Encryption.wanted_by_name?(name)
          end

          # For an item that Sidekiq has refused, which may have any shape.
          def in_clear?(item)
            return false unless item.is_a?(Hash) && !Arguments.ciphertext(item)

            item["encrypt"] || Encryption.wanted_by_class?(Core::Payload.class_of(item)) || wanted_by_name?(item)
          end

          # Before any middleware has seen the job. The item is what the client was given, and the job its normal form.
          def prepare(job, item, client)
            stored?(item) ? find_secret(job, item) : Encryption.require_keys(Core::Payload.class_of(job))
            Hooks.install_for_jobs if Encryption.active?
            client.middleware.extend(Hooks::Chain) unless client.middleware.is_a?(Hooks::Chain)
          end

          # The block is the client middleware, which may add arguments.
          def follow_secret(job)
            position = Arguments.position(job)
            arguments = job["args"].dup
            yield.tap do |pushed|
              next unless pushed.is_a?(Hash) && pushed["args"].is_a?(Array)

              note_position(pushed, position && new_position(pushed, arguments, position))
              # JSON's errors quote the value, and this one would otherwise be raised far from here.
              SealedError.sealing { Sidekiq.dump_json(pushed["args"]) }
            end
          end

          # The job as it is to be stored. One that is encrypted is a copy.
          def stored(job) = Encryption.wanted_by?(job) && Arguments.position(job) ? encrypted(job) : job

          def seals? = true

          private

          def find_secret(job, item)
            if Arguments.ciphertext(job)
              note_position(job, Arguments.ciphertext_position(job) || 0)
            elsif !Encryption.active? || Core::Push::Recording.due?(item)
              # Middleware may have added to it at its first push, so its last argument need not be its own.
              job[POSITION] = false
            end
          end

          # Sidekiq takes a job out of Redis before it pushes it again, and `retry_on` pushes one in its own place.
          # Refusing such a job would lose it, and hide nothing.
          def stored?(item)
            !Core::Push.new_job?(item) || (item["jid"] && item["created_at"]) ||
              ActiveJobData.of(item)&.[]("provider_job_id")
          end

          def note_position(job, position)
            (position || -1) == job["args"].size - 1 ? job.delete(POSITION) : job[POSITION] = position || false
          end

          def new_position(job, before, position)
            after = job["args"]
            return position if after[position] == before[position]

            found = after.rindex(before[position])
            return found if found || after.empty?
            return position if after.size == before.size
            return 0 if after.one?

            raise ArgumentError, "client middleware has both changed the secret of a #{job["class"]} and added or " \
                                 "removed arguments, so it is not known which one to encrypt"
          end

          def encrypted(job)
            return job.except(POSITION) if ciphertext?(job) || !(Encryption.active? || Core::Push.new_job?(job))

            # Middleware may have added the option.
            Encryption.require_keys(Core::Payload.class_of(job))
            arguments = Arguments.encrypted(job)
            secret = Arguments.secret(job)
            job.except(POSITION).to_h do |key, value|
              next [key, arguments] if key == "args"

              [key, key != "tags" && copy?(value, job["args"], secret) ? Encryption.encrypt(value) : value]
            end
          end

          # A new job's secret may also be a user's text that only begins like a ciphertext.
          def ciphertext?(job)
            return Arguments.ciphertext(job) if ActiveJobData.of(job)

            secret = Arguments.secret(job)
            Arguments.ciphertext?(secret) &&
              (Native::Keyring.well_formed?(secret) || !Core::Push.new_job?(job) || !Encryption.active?)
          end

          # A plugin may keep the arguments in a field of its own. A number or a text that equals the secret may well
          # be something else, such as the queue's name.
          def copy?(value, arguments, secret) = value == arguments || (secret.is_a?(Hash) && value.equal?(secret))
        end
      end
    end
  end
end
