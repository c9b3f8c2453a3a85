# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Speaks through Sidekiq's logger and error handlers.
    module Report
      class << self
        def info(message) = Sidekiq.logger.info("sidekiq-oxide: #{message}")

        def warn(message) = Sidekiq.logger.warn("sidekiq-oxide: #{message}")

        # Sidekiq's own handler is left out: it would log the error again, at INFO.
        def error(error, context: "sidekiq-oxide", **details)
          config = Sidekiq.default_configuration
          config.logger.error("#{context}: #{error.message}")
          (config.error_handlers - [Config::ERROR_HANDLER]).each do |handler|
            Compat.call_error_handler(handler, error, { context:, **details }, config)
          rescue StandardError => e
            config.logger.error("sidekiq-oxide: an error handler raised #{e.class}: #{e.message}")
          end
        end

        # Reports what Rust threads have to say, waiting this long for the first of it.
        def events(process, timeout = 0)
          while (json = process.next_event(timeout))
            level, message = JSON.parse(json).values_at("level", "message")
            level == "error" ? error(Error.new(message).tap { _1.set_backtrace(caller) }) : public_send(level, message)
            timeout = 0
          end
        end
      end
    end
    private_constant :Report
  end
end
