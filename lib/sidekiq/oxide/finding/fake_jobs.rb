# frozen_string_literal: true

require_relative "../core/fake_queues"
require_relative "../places"
require_relative "stored"

module Sidekiq
  module Oxide
    module Finding
      # The same as RedisJobs, in the fake queues of Sidekiq::Testing.
      class FakeJobs
        def initialize(criteria)
          @criteria = criteria
        end

        def each_page(states)
          all = Core::FakeQueues.jobs.map do |job|
            place = job["at"] ? [:scheduled, "set", "schedule", nil] : [:queued, "queue", "", job["queue"]]
            Stored.new(Places::Scan::Entry.new(Places::Place.new(*place), nil, job["at"]), job)
          end
          yield all.select { states.include?(_1.state) && @criteria.met_by_stored?(_1) }
        end

        def remove(jobs) = jobs.each { Core::FakeQueues.remove(_1.job) }
      end
    end
  end
end
