# frozen_string_literal: true

require_relative "fill_part"

module Sidekiq
  module Oxide
    class Batch
      # What a `jobs` block has collected and not yet handed on.
      class BufferedParts
        # Each takes about 600 bytes and its arguments.
        MOST_JOBS = 2_000_000

        def self.refuse_too_many(bid, jobs)
          return if jobs <= MOST_JOBS

          raise Error, "A jobs block holds at most #{MOST_JOBS} jobs. Set autoflush on batch #{bid} to add more"
        end

        def initialize(definition, autoflush)
          @bid = definition.bid
          @autoflush = autoflush
          @parts = [FillPart.new.open(definition)]
          @jobs = 0
        end

        # Takes all of them or none, since the app may rescue the error and go on.
        def add(parts)
          jobs = @jobs + parts.sum(&:size)
          BufferedParts.refuse_too_many(@bid, jobs) unless due_for_flush?(jobs)
          parts.each { |part| @parts.last&.room? ? @parts.last.absorb(part) : @parts << part }
          @jobs = jobs
        end

        def due_for_flush?(jobs = @jobs) = @autoflush ? jobs >= @autoflush : false

        def any? = @parts.any?

        def take
          @jobs = 0
          @parts.slice!(0..)
        end
      end
      private_constant :BufferedParts
    end
  end
end
