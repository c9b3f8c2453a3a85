# frozen_string_literal: true

require_relative "../queued_jobs"

module Sidekiq
  module Oxide
    module Cancellation
      # Searches every key in which a job can be, in short scripts, so that Redis serves others in between.
      # The script that finds the job also removes and ends it, unless a process has it.
      class JobSearch
        PLACES_A_SCRIPT = 200
        SEARCH = Core::RedisScript.new("cancel/search")

        # The kinds are those of `src/features/cancel/lua/search.lua`.
        Place = Struct.new(:state, :kind, :name, :queue)

        def initialize(id)
          @id = id
        end

        # The job's state, its jid and, if it was removed, its payload; or nil.
        #
        # A running job is the urgent case, so workers come first. The rest is in the order in which a job moves, and
        # each group is listed only when its turn has come.
        def call
          set_aside = QueuedJobs::SET_ASIDE.map { |kind| [:lists, kind] }
          [:working_sets, :sorted_sets, :queues, *set_aside, :working_sets].each do |group|
            send(*group).each_slice(PLACES_A_SCRIPT) { |places| search(places)&.then { |found| return found } }
          end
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
          SEARCH.call(id: @id, cursor:, page_size:, places: places.map { _1.to_h.except(:state) })
        end

        def working_sets
          redis("ZRANGE", Native::Keys::LEASES, 0, -1).map { Place.new(:fetched, "working", _1) }
        end

        def sorted_sets = [Place.new(:scheduled, "set", "schedule"), Place.new(:retrying, "set", "retry")]

        def queues = Sidekiq.redis { _1.sscan("queues", count: 1000).to_a }.map { Place.new(:queued, "queue", "", _1) }

        def lists(kind)
          state = kind.start_with?("held") ? :held : :waiting
          QueuedJobs.all.flat_map { |jobs| jobs.lists(kind).map { Place.new(state, kind, _1.name, jobs.name) } }
        end

        def redis(*command) = Sidekiq.redis { _1.call(*command) }
      end
      private_constant :JobSearch
    end
  end
end
