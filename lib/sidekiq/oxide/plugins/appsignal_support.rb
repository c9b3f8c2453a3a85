# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Plugins
      # AppSignal leaves the transaction of a job that raised open, for its error handler to complete. No handler is
      # called under `report_after`, or for a cancelled job, so the thread's next job would be recorded in it.
      module AppsignalSupport
        # Its middleware counts any exception as a failed job, so a wait goes around it.
        module QuietWait
          def call(*)
            wait = nil
            result = super do
              yield
            rescue Limiter::Wait => e
              wait = e
            end
            wait ? raise(wait) : result
          end
        end

        def self.loaded? = defined?(::Appsignal::Integrations::SidekiqErrorHandler)

        def self.install
          Sidekiq::Processor.prepend(self)
          ::Appsignal::Integrations::SidekiqMiddleware.prepend(QuietWait)
        end

        private

        def process(*)
          super
        ensure
          ::Appsignal::Transaction.complete_current! if ::Appsignal::Transaction.current?
        end
      end
    end
  end
end
