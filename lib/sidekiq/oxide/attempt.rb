# frozen_string_literal: true

module Sidekiq
  module Oxide
    # One entry in a job's history: a run, or something that happened to the job outside one.
    #
    # @!attribute [r] outcome
    #   @return [Symbol] one of {JobEnd}'s; or `:recovered`, `:deleted`, `:duplicate` or `:replaced`
    # @!attribute [r] jid
    #   @return [String] each attempt of an Active Job under `retry_on` has its own
    # @!attribute [r] at
    #   @return [Time] when it ended
    # @!attribute [r] duration
    #   @return [Float, nil] seconds, for a run
    # @!attribute [r] worker
    #   @return [String, nil] the identity of the process that ran it, or that died with it
    # @!attribute [r] error_class
    #   @return [String, nil]
    # @!attribute [r] error_message
    #   @return [String, nil] its start; an encrypted job has none
    # @!attribute [r] progress
    #   @return [Progress, nil] the last that it gave
    # @!attribute [r] twin
    #   @return [String, nil] for a duplicate, the jid of the job that stands in for it
    Attempt = Data.define(:outcome, :jid, :at, :duration, :worker, :error_class, :error_message, :progress, :twin)
  end
end
