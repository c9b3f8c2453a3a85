# frozen_string_literal: true

module Sidekiq
  module Oxide
    # How far a job has come. See {CurrentJob#progress}.
    #
    # @!attribute [r] done
    #   @return [Numeric]
    # @!attribute [r] total
    #   @return [Numeric, nil] nil if the job has not said
    Progress = Data.define(:done, :total) do
      # @return [Integer, nil] from 0 to 100
      def percent = ((done * 100.0 / total).floor.clamp(0, 100) if total&.positive?)

      # @return [String] "3 of 10"
      def to_s = [done, *total].map { _1.is_a?(Integer) ? Core::Readable.number(_1) : _1 }.join(" of ")
    end
  end
end
