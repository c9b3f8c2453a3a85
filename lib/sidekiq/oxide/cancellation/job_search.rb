# frozen_string_literal: true

require_relative "../places"

module Sidekiq
  module Oxide
    module Cancellation
      # Searches every key in which a job can be, in short scripts, so that Redis serves others in between.
      # The script that finds the job also removes and ends it, unless a process has it.
      class JobSearch
        SEARCH = Core::RedisScript.new("cancel/search")

        def initialize(id)
          @id = id
        end

        # The job's state, its jid and, if it was removed, its payload; or nil.
        def call
          Places.each_group(Places::STATES - [:dead]) { |places| search(places)&.then { |found| return found } }
          nil
        end

        private

        def search(places)
          cursor = "0"
          page_size = 1
          until places.empty?
            finished, cursor, page_size, jid, removed, payload = step(places, cursor, page_size)
            places = places.drop(finished)
            return [removed == 1 ? places.first.state : :fetched, jid, payload] if jid
          end
        end

        def step(places, cursor, page_size)
          SEARCH.call(id: @id, cursor:, page_size:, places: places.map(&:arguments))
        end
      end
      private_constant :JobSearch
    end
  end
end
