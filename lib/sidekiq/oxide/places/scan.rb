# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Places
      # Reads some places in short scripts, so that Redis serves others in between.
      class Scan
        SCRIPT = Core::RedisScript.new("queued/scan")

        # `mark` is its field in a working set, its score in a sorted set, or its index in a list.
        Entry = Data.define(:place, :payload, :mark)

        # A payload is wanted if it has one text of each group in `needles`.
        def initialize(places, needles)
          @places = places
          @groups = needles.map { { needles: _1 } }
          @cursor = "0"
          @page_size = 1
        end

        # Yields each script's entries.
        def each_page
          until @places.empty?
            finished, @cursor, @page_size, found =
              SCRIPT.call(cursor: @cursor, page_size: @page_size, places: @places.map(&:arguments), groups: @groups)
            entries = found.map { |position, payload, mark| Entry.new(@places[position], payload, mark) }
            @places = @places.drop(finished)
            yield entries if entries.any?
          end
        end

        # The caller has removed so many of the last page's entries, and a list's later ones have taken their indexes.
        def note_removed(place, count)
          @cursor = [@cursor.to_i - count, 0].max.to_s if place.queue && place.equal?(@places.first)
        end
      end
    end
  end
end
