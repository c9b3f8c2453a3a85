# frozen_string_literal: true

module Sidekiq
  module Oxide
    # How one attempt at a job has ended. See {Oxide.on}.
    #
    # @!attribute [r] job
    #   @return [Hash] the job as Sidekiq has it
    # @!attribute [r] outcome
    #   @return [Symbol] `:succeeded`, `:skipped`, `:continued`, `:retried`, `:dead`, `:discarded`, `:cancelled`,
    #     `:returned` or `:abandoned`
    # @!attribute [r] error
    #   @return [Exception, nil] what it failed with
    # @!attribute [r] duration
    #   @return [Float] seconds
    JobEnd = Data.define(:job, :outcome, :error, :duration) do
      # @return [String]
      def jid = job["jid"]

      # @return [String] for an Active Job, the wrapped class
      def class_name = Core::Payload.class_name(job)

      # @return [String]
      def queue = job["queue"]
    end
  end
end
