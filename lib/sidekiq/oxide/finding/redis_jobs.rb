# frozen_string_literal: true

require_relative "../outbox/unsent"
require_relative "../places"
require_relative "../plugins/removed_jobs"
require_relative "stored"

module Sidekiq
  module Oxide
    module Finding
      # The jobs in Redis, or on their way there, that meet some criteria.
      class RedisJobs
        REMOVE = Core::RedisScript.new("cancel/remove")
        REMOVED_AT_ONCE = 100

        def initialize(criteria)
          @criteria = criteria
        end

        # Yields them as Stored, a page at a time. A job that moves meanwhile can come twice, or be missed.
        def each_page(states)
          each_unsent { yield meeting(_1) } if states.include?(:unsent)
          Places.each_group(states) do |places|
            places = places.select { @criteria.possible_in?(_1) }
            (@scan = Places::Scan.new(places, @criteria.needles(places))).each_page { yield meeting(_1) }
          end
        end

        # Cancels jobs of the last page that no process has. Returns those that were still there.
        def remove(jobs)
          jobs.group_by(&:place).flat_map do |place, own|
            remove_from(place, own.reverse).tap do |removed|
              @scan.note_removed(place, removed.size)
              Plugins::RemovedJobs.settle_payloads(removed.map { _1.entry.payload })
            end
          end
        end

        private

        def each_unsent
          Outbox::Unsent.each_page do |database, payloads|
            place = Places::Place.new(:unsent, "outbox", database, nil)
            yield payloads.map { Places::Scan::Entry.new(place, _1, nil) }
          end
        end

        def meeting(entries) = entries.filter_map { Stored.read(_1) }.select { @criteria.met_by_stored?(_1) }

        def remove_from(place, jobs)
          removed = []
          until jobs.empty?
            replies = REMOVE.call(**place.arguments, jobs: jobs.first(REMOVED_AT_ONCE).map { arguments(_1) })
            jobs.shift(replies.size).zip(replies) { |job, reply| removed << job if reply == 1 }
          end
          removed
        end

        def arguments(job)
          { payload: job.entry.payload, mark: job.place.queue ? job.entry.mark : 0, wait_list: job.wait_list }
        end
      end
    end
  end
end
