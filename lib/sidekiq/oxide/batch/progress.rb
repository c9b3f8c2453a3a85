# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # How far the jobs of a batch and of all batches below it have come. Each job is in one of five states.
      #
      # @!attribute [r] total
      # @!attribute [r] unrun
      #   Those that wait or are running, and have not failed.
      # @!attribute [r] retrying
      # @!attribute [r] dead
      # @!attribute [r] cancelled
      #   Those that {Batch#cancel} has ended.
      # @!attribute [r] retrying_callbacks
      # @!attribute [r] dead_callbacks
      # @!attribute [r] succeeded
      class Progress
        # In the order of `src/features/batch/lua/tally.lua`.
        COUNTS = %i[total unrun retrying dead cancelled retrying_callbacks dead_callbacks].freeze
        private_constant :COUNTS

        attr_reader(*COUNTS, :succeeded)

        # @api private
        def initialize(counts)
          COUNTS.zip(counts) { |name, count| instance_variable_set(:"@#{name}", count) }
          @succeeded = total - unrun - retrying - dead - cancelled
        end

        # @return [Integer] those that have not succeeded
        def pending = total - succeeded

        # @return [Integer] those that are retrying or dead
        def failures = retrying + dead

        # @return [Hash{Symbol => Integer}]
        def to_h = [:total, :succeeded, :pending, :failures, *COUNTS].to_h { [_1, public_send(_1)] }

        # @return [String]
        def inspect = "#<#{self.class} #{to_h.map { _1.join("=") }.join(" ")}>"
      end
    end
  end
end
