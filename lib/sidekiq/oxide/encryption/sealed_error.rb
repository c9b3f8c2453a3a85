# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Encryption
      # A message can quote a secret, cut or escaped, without its author meaning to. So what leaves an encrypted job is
      # a stand-in for its error: of the same class and with the same backtrace, but with the message encrypted.
      #
      # It has none of the real error's data, for a reporter to find. The readers that its class adds, such as
      # `status`, ask the real one, so that middleware can still act on them.
      module SealedError
        # In bytes of JSON. A ciphertext that is cut cannot be opened, and Sidekiq cuts at 10,000 and Sentry at 8,192.
        LONGEST_MESSAGE = 5000
        MOST_CAUSES = 20

        class << self
          # The error itself if it has nothing to hide.
          def of(error, causes = MOST_CAUSES)
            return error if error.nil? || error.is_a?(self) || !Encryption.active?

            text = text_of(error)
            return error if readable?(error, text) && error.cause.nil? && without_data?(error)

            cause = of(error.cause, causes - 1) if causes.positive?
            stand_in(error, readable?(error, text) ? text : Encryption.encrypt(shorten(text)), cause)
          end

          def real(error) = error.is_a?(self) ? error.instance_variable_get(:@oxide_real).call : error

          def sealing
            yield
          rescue Exception => e # rubocop:disable Lint/RescueException -- Any error may quote the secret.
            sealed = of(e)
            sealed.equal?(e) ? raise : raise_alone(sealed)
          end

          # Rails and Sentry mark an error as reported in a variable of its own.
          def copy_flags(from, to)
            flags = from.instance_variables.select { from.instance_variable_get(_1).equal?(true) }
            flags.each { to.instance_variable_set(_1, true) } unless to.frozen?
          end

          private

          # Sentry can record the local variables at a `raise`, so the real error must not be among them.
          def raise_alone(sealed) = raise(sealed, cause: nil)

          def readable?(error, text)
            timeouts_own?(error) || text == error.class.name ||
              (error in DecryptionError | MaxRuntimeExceeded | Interruption | OwnMessage)
          end

          # An error with no message can still have a secret in a variable, as when Sentry keeps the job's locals there.
          def without_data?(error)
            timeouts_own?(error) || error.instance_variables.all? { error.instance_variable_get(_1).equal?(true) }
          end

          # `Timeout.timeout` in a middleware knows its own interruption only as the very same object.
          def timeouts_own?(error) = defined?(::Timeout::ExitException) && error.is_a?(::Timeout::ExitException)

          def text_of(error)
            String.new(error.message.to_s[0, LONGEST_MESSAGE], encoding: "UTF-8").scrub
          rescue StandardError
            error.class.name.to_s
          end

          def shorten(text)
            text = text[0, text.size * 3 / 4] while Sidekiq.dump_json([text]).bytesize > LONGEST_MESSAGE
            text
          end

          def stand_in(error, message, cause)
            sealed = error.class.allocate.extend(self, *error.singleton_class.ancestors.drop(1) - error.class.ancestors)
            { :@oxide_message => message, :@oxide_cause => cause, :@oxide_real => -> { error } }
              .each { |name, value| sealed.instance_variable_set(name, value) }
            Exception.instance_method(:set_backtrace).bind_call(sealed, error.backtrace)
            copy_flags(error, sealed)
            (error.public_methods - Exception.public_instance_methods).each do |name|
              sealed.define_singleton_method(name) do |*arguments, **options, &block|
                value = error.public_send(name, *arguments, **options, &block)
                value.is_a?(Exception) ? SealedError.of(value) : value
              end
            end
            sealed
          end
        end

        # Sidekiq's retry code changes the string that it gets.
        def message = @oxide_message.dup

        def to_s = message

        def inspect = "#<#{self.class}: #{message}>"

        def detailed_message(**) = "#{message} (#{self.class})"

        def full_message(**)
          place, *callers = backtrace
          lines = [[place, detailed_message].compact.join(": "), *callers.map { "\tfrom #{_1}" }]
          "#{lines.join("\n")}\n#{cause&.full_message}"
        end

        def cause = @oxide_cause

        # A class's own may need its data.
        def backtrace = Exception.instance_method(:backtrace).bind_call(self)

        def backtrace_locations = SealedError.real(self).backtrace_locations

        # Ruby calls this to raise it, and a class's own may need its data.
        def exception(*) = self
      end
    end
  end
end
