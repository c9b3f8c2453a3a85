# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Limits
      # Where a job waits: the name of its wait list and, for an ordered job, a space and the name of its line.
      #
      # It also carries what the job's blocks have told of its keys, for `src/features/limits/lua/note_keys.lua`.
      class Place < String
        NOTE_KEYS = Core::RedisScript.new("limits/note_keys")
        NOTES_AT_ONCE = 500

        class << self
          # Takes names of any kind, and stores the notes of those that have some.
          def store_notes(queue, places)
            notes = places.each_with_object({}) { |place, all| all.update(place.notes) if noted?(place) }
            notes.each_slice(NOTES_AT_ONCE) do |some|
              NOTE_KEYS.call(queue:, notes: some.map { |field, value| { field:, value: } })
            end
          rescue *REDIS_ERRORS
            # The crate reports an outage. Until the next review, a key without a size has one slot.
          end

          def noted?(place) = place.is_a?(Place) && !place.notes.nil?

          # Whether two looks at a job gave the same keys and sizes.
          def same?(one, other) = one == other && notes_of(one) == notes_of(other)

          private

          def notes_of(place) = (place.notes if place.is_a?(Place))
        end

        attr_reader :notes

        def note(field, value) = (@notes ||= {})[field] = value
      end
    end
  end
end
