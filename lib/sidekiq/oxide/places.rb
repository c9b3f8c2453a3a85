# frozen_string_literal: true

require_relative "places/scan"
require_relative "queued_jobs"

module Sidekiq
  module Oxide
    # Everywhere that a job can be, in the Redis that Sidekiq's API would use.
    # `src/features/queued/lua/places.lua` reads each kind of place.
    module Places
      # `state` is that of the jobs in it. Its name is a process's, a sorted set's, or that of one of its queue's lists.
      Place = Data.define(:state, :kind, :name, :queue) do
        def arguments = to_h.except(:state)

        def process? = kind == "working"
      end
      PENDING = %i[scheduled retrying queued waiting held].freeze
      # An interrupted job's process has lost its lease.
      WITH_A_PROCESS = %i[running interrupted].freeze
      STATES = [*WITH_A_PROCESS, *PENDING, :dead].freeze
      SORTED_SETS = { scheduled: "schedule", retrying: "retry", dead: "dead" }.freeze
      AT_ONCE = 200

      class << self
        # Yields the places of the jobs in these states, some at a time.
        #
        # A running job is the urgent case, so processes come first. The rest is in the order in which a job moves, and
        # each group is listed only when its turn has come.
        def each_group(states, &)
          processes = -> { states.intersect?(WITH_A_PROCESS) ? working_sets : [] }
          lists = QueuedJobs::KINDS.filter_map { |kind| -> { lists(kind) } if states.include?(state_in(kind)) }
          groups = [processes, -> { sorted_sets(:scheduled, :retrying) }, *lists, processes, -> { sorted_sets(:dead) }]
          groups.each { |group| group.call.select { states.include?(_1.state) }.each_slice(AT_ONCE, &) }
        end

        private

        def working_sets
          (now,), leases = QueuedJobs.pipelined([["TIME"], ["ZRANGE", Native::Keys::LEASES, 0, -1, "WITHSCORES"]])
          leases.flatten.each_slice(2).map do |owner, lapses_at|
            Place.new(lapses_at.to_f / 1000 < now.to_i ? :interrupted : :running, "working", owner, nil)
          end
        end

        def sorted_sets(*states) = states.map { Place.new(_1, "set", SORTED_SETS.fetch(_1), nil) }

        def state_in(kind) = { "queue" => :queued, "held" => :held, "held_first" => :held }.fetch(kind, :waiting)

        def lists(kind)
          return queues.map { Place.new(:queued, kind, "", _1) } if kind == "queue"

          state = state_in(kind)
          QueuedJobs.all.flat_map { |jobs| jobs.lists(kind).map { Place.new(state, kind, _1.name, jobs.name) } }
        end

        def queues = Sidekiq.redis { _1.sscan("queues", count: 1000).to_a }
      end
    end
    private_constant :Places
  end
end
