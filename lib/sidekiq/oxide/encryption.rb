# frozen_string_literal: true

require_relative "encryption/active_job_patch"
require_relative "encryption/arguments"
require_relative "encryption/cron_entry"
require_relative "encryption/hooks"
require_relative "encryption/in_clear"
require_relative "encryption/keys"
require_relative "encryption/middleware"
require_relative "encryption/push_step"
require_relative "encryption/sealed_error"
require_relative "encryption/when_off"

module Sidekiq
  module Oxide
    # `sidekiq_options encrypt: true`. This keeps the keys. What to encrypt, and when, is in encryption/.
    module Encryption
      # Finds one inside other text.
      CIPHERTEXT = %r{#{Native::Keyring::PREFIX}v\d+:\d+:[A-Za-z0-9+/]+={0,2}}

      STEPS = Core::Backend.new(live: PushStep, test: InClear)

      Configuration.define(:encryption_keys, nil, Keys::ACCEPTED, secret: true) { Keys.read(_1) }

      @keyring = @oldest_key = @declared = nil

      class << self
        def on_require(settings) = use_keys(settings.encryption_keys, enabled: settings.switch(:enabled) != false)

        def on_configure(settings)
          use_keys(settings.encryption_keys, enabled: settings.enabled)
          Hooks.install_in_client if settings.enabled
        end

        def push_fields = %w[encrypt]

        def on_push(push) = push.stored = push.stored.map { stored(_1) }

        def steps_when_off? = true

        def stored(job) = job["encrypt"] ? STEPS.current.stored(job) : job

        # A class has the option, so even a process with the gem off and no keys must fail closed.
        def note_declaration
          @declared = true
          Hooks.install_in_client
        end

        # Sidekiq Enterprise has an option of the same name.
        def displaced? = defined?(Sidekiq::Enterprise)

        def active? = !@keyring.nil? && STEPS.current.seals?

        def wanted_by?(job) = job["encrypt"] && !displaced?

        # `get_sidekiq_options` would fix the defaults as the class's own, though the app may not have set them yet.
        def wanted_by_class?(job_class)
          job_class.respond_to?(:sidekiq_options_hash) &&
            wanted_by?(job_class.sidekiq_options_hash || Sidekiq.default_job_options)
        end

        # A class that this process cannot load is the worker's concern.
        def wanted_by_name?(name)
          Object.const_defined?(name) && wanted_by_class?(Object.const_get(name))
        rescue StandardError, ScriptError
          false
        end

        # Whether the job lacks its class's option, as when a process without that class has pushed it.
        def left_in_clear?(job) = !job["encrypt"] && wanted_by_name?(Core::Payload.class_name(job))

        def applies_to?(job) = @keyring && wanted_by?(job)

        # Whether this code runs inside an encrypted job, or in a thread or an inline job that one has started.
        def inside_job?
          execution = Core::Execution.current
          execution = execution.outer while execution&.inline? && !wanted_by?(execution.job_hash)
          !execution.nil? && !execution.outcome && wanted_by?(execution.job_hash)
        end

        # The owner names what has the option.
        def require_keys(owner)
          return if @keyring

          raise ConfigurationError, "sidekiq-oxide: #{owner} has encrypt: true, but encryption_keys is not set in " \
                                    "this process, so its arguments cannot be stored"
        end

        def encrypt(value) = @keyring.encrypt(Sidekiq.dump_json([value]))

        # The subject names it in an error.
        def decrypt(ciphertext, subject)
          Sidekiq.load_json((@keyring || Native::Keyring.new({})).decrypt(ciphertext)).first
        rescue DecryptionError => e
          raise DecryptionError, "#{subject} cannot be decrypted, because #{e.message}", cause: nil
        end

        def name_of(job) = "#{Core::Payload.class_of(job)} job #{job["jid"]}"

        def ciphertext(job) = (Arguments.ciphertext(job) if wanted_by?(job))

        def decrypted_args(job)
          ciphertext = ciphertext(job) or return job["args"]

          Arguments.decrypted(job["args"], ciphertext, name_of(job))
        end

        # Middleware may have quoted one encrypted message in another.
        def decrypted_message(text)
          text.scrub.gsub(CIPHERTEXT) do |ciphertext|
            value = decrypt(ciphertext, "the message")
            value.is_a?(String) ? decrypted_message(value) : Sidekiq.dump_json(value)
          end
        end

        # For a page, where a ciphertext would be cut short and tell nothing.
        def shown_message(text)
          text.is_a?(String) && text.b.start_with?(Native::Keyring::PREFIX) ? Arguments::PLACEHOLDER : text
        end

        # The error as it may be logged or traced for this job.
        def sealed(job, error) = wanted_by?(job) ? SealedError.of(error) : error

        # For the app's code that gets this job's plain text outside `perform`.
        def sealing(job, &) = wanted_by?(job) ? SealedError.sealing(&) : yield

        # Nil unless the job will be encrypted.
        def keyed_digest(job, text) = (@keyring.digest(text).unpack1("H*") if applies_to?(job))

        # The same, but it does not change when a key is added.
        def lasting_digest(job, text) = (@oldest_key.digest(text).unpack1("H*") if applies_to?(job))

        def job_fields = %w[encrypt]

        def around_middleware(execution, instance, &)
          Middleware.new.call(instance, execution.job_hash, execution.queue_name, &)
        end

        # Whatever the job's options say, since it can run once the key is there.
        def burial_if_discarded(execution)
          error = execution.failure
          Core::Burial.new(execution.job, execution.queue_name).failed_with(error) if error.is_a?(DecryptionError)
        end

        private

        # Keys apply with `enabled` false too: that switch must not store a secret or give `perform` a ciphertext.
        def use_keys(keys, enabled:)
          @keyring = (Native::Keyring.new(keys) if keys&.any?)
          @oldest_key = (Native::Keyring.new(keys.slice(keys.keys.min)) if @keyring)
          chain = Sidekiq.default_configuration.server_middleware
          (@keyring || @declared) && !enabled ? chain.prepend(WhenOff) : chain.remove(WhenOff)
          return unless @keyring

          Core::Patches.install_in_client
          Hooks.install_in_gems
        end
      end
    end
    Encryption::Hooks.install
    private_constant :Encryption
  end
end
