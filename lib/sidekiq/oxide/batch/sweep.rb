# frozen_string_literal: true

require_relative "../places"
require_relative "../plugins/removed_jobs"

module Sidekiq
  module Oxide
    class Batch
      # Removes the jobs of cancelled batches from wherever they wait, in short scripts, so that Redis serves others in
      # between. A job that moves meanwhile, or that a worker has, is ended by that worker.
      module Sweep
        SCRIPT = Core::RedisScript.new("batch/sweep")
        # Pages grow from this once the size of their jobs is known.
        FIRST_PAGE = 4

        class << self
          # The block says whether any job is left to look for. One job's end can move another, as in an ordered key,
          # so this goes on until it finds none.
          def call
            loop do
              removed = 0
              Places.each_group(Places::PENDING) { |places| yield ? removed += places.sum { sweep(_1) } : break }
              break if removed.zero?
            end
          end

          private

          # Returns how many jobs it has removed.
          def sweep(place)
            removed = 0
            cursor = "0"
            page_size = FIRST_PAGE
            until cursor.empty?
              cursor, page_size, payloads = SCRIPT.call(**place.arguments, cursor:, page_size:)
              Plugins::RemovedJobs.settle_payloads(payloads) if payloads.any?
              removed += payloads.size
            end
            removed
          end
        end
      end
      private_constant :Sweep
    end
  end
end
