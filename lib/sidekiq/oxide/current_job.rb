# frozen_string_literal: true

module Sidekiq
  module Oxide
    # What a running job can ask about itself. See {Oxide.current_job}.
    class CurrentJob
      # @api private
      def initialize(execution)
        @execution = execution
      end

      # A job that was fetched but had not started when its process died counts that crash too. So does an attempt that
      # ended with no outcome, as when the job raised `Sidekiq::Shutdown` itself.
      #
      # @return [Integer] how often a crash has interrupted this attempt; a retry starts again from 0
      def recoveries = @execution ? @execution.recoveries : 0

      # A job that sees true should return soon, or it is interrupted. Either way it counts as cut short: a cancelled
      # job is dropped, and one that is out of time fails with {MaxRuntimeExceeded}.
      #
      # @return [Boolean] whether the job has been cancelled, or is past its `max_runtime`
      def cancelled? = Running::Stop.requested?(@execution)

      # Says how far the job has come, for {Oxide.job} and the Web UI. It does not call Redis, so any row may call it.
      #
      # @param done [Numeric]
      # @param total [Numeric, nil]
      # @return [void]
      def progress(done, total = nil) = ProgressReports.note(@execution, done, total)

      # @return [String]
      def inspect = "#<#{self.class} recoveries=#{recoveries}>"
    end
  end
end
