# frozen_string_literal: true

module Sidekiq
  module Oxide
    # AppSignal leaves a failed job's transaction open for its error handler to complete. `report_after` skips the
    # handlers, so the thread's next job would be recorded in the failed job's transaction.
    module AppsignalSupport
      def self.loaded? = defined?(::Appsignal::Integrations::SidekiqErrorHandler)

      def self.install = Sidekiq::Processor.prepend(self)

      def handle_exception(error, *)
        super
      ensure
        execution = Execution.current
        unreported = execution && JobOptions.withholds_report?(execution, error)
        ::Appsignal::Transaction.complete_current! if unreported && ::Appsignal::Transaction.current?
      end
    end
    private_constant :AppsignalSupport
  end
end
