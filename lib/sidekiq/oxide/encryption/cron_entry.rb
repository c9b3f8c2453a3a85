# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Encryption
      # A cron entry of an encrypted job. One that is added at run time is in Redis, with all of its `args` encrypted.
      module CronEntry
        KEY = "oxide_encrypted_args"

        class << self
          # The block gives the entry that is stored now. Its ciphertext is kept if it is still right, so that adding
          # the same entry again changes nothing.
          def stored(fields)
            return fields unless wanted_by?(fields)

            Encryption.require_keys(fields["class"])
            return fields unless fields.key?("args")

            fresh = Encryption.encrypt(fields["args"])
            before = yield&.[](KEY)
            fields.except("args").merge(KEY => same?(before, fresh, fields["args"]) ? before : fresh)
          end

          # A process that lacks the class has only the ciphertext to tell it that the job is secret.
          def to_push(fields, name, sees_classes:)
            return fields unless fields.key?(KEY)

            by_name = !sees_classes || Core::JobOptions.class_named(fields["class"]).nil?
            opened(fields, name).merge(by_name ? { "encrypt" => true } : {})
          end

          # A process that lacks the key can still list the entries.
          def listed(fields, name)
            fields.key?(KEY) ? opened(fields, name) : fields
          rescue DecryptionError
            fields
          end

          # For an entry with `encrypt`, whose class is an Active Job.
          def check(job_class)
            return if Encryption.wanted_by_class?(job_class)

            raise ConfigurationError, "an Active Job takes only queue, so set encrypt in #{job_class} itself"
          end

          # Yields the fields to add to the job. Cron may put the date after the entry's own secret.
          def push(job_class, options, arguments)
            secret = options.fetch("encrypt") { Encryption.wanted_by_class?(job_class) }
            fields = { Arguments::POSITION => (arguments.last_position if secret) }.compact
            secret ? SealedError.sealing { yield fields } : yield(fields)
          end

          private

          def opened(fields, name)
            fields.except(KEY).merge("args" => Encryption.decrypt(fields[KEY], "cron entry #{name.inspect}"))
          end

          def wanted_by?(fields) = Encryption.wanted_by?(fields) || Encryption.wanted_by_name?(fields["class"].to_s)

          def same?(ciphertext, fresh, arguments)
            ciphertext.is_a?(String) && ciphertext[/.*:/] == fresh[/.*:/] &&
              Encryption.decrypt(ciphertext, "the entry") == arguments
          rescue DecryptionError
            false
          end
        end
      end
    end
  end
end
