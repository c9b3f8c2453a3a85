# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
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
              guarding_handlers { Compat.call_error_handler(handler, error, { context:, **details }, config) }
            end
          end

          # Gives the error to Sidekiq's own handler alone, which logs it, unless the app has removed that.
          def log_only(error, context)
            config = Sidekiq.default_configuration
            Config::ERROR_HANDLER.call(error, context, config) if config.error_handlers.include?(Config::ERROR_HANDLER)
          end

          # An error handler's own error is logged, and ends no thread.
          def guarding_handlers
            yield
          rescue Sidekiq::Shutdown
            raise
          rescue Exception => e # rubocop:disable Lint/RescueException -- A handler is the app's code, and may raise anything.
            Sidekiq.logger.error("sidekiq-oxide: an error handler raised #{e.class}: #{e.message}")
          end

          # Reports what Rust threads have to say, waiting this long for the first of it.
          def events(process, timeout = 0)
            while (json = process.next_event(timeout))
              level, message = JSON.parse(json).values_at("level", "message")
              if level == "error"
                error(Error.new(message).tap { _1.set_backtrace(caller) })
              else
                public_send(level, message)
              end
              timeout = 0
            end
          end
        end
      end
    end
  end
end
