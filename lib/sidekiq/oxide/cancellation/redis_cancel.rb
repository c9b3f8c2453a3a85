# frozen_string_literal: true

require_relative "../plugins/removed_jobs"

module Sidekiq
  module Oxide
    module Cancellation
      # Cancels a job in Redis. `src/features/cancel/mod.rs` says why none escapes.
      module RedisCancel
        # A worker soon starts, drops or returns a job that it has fetched. This is how long each search waits for that.
        PAUSES = [0, 0.05, 0.2].freeze
        RECORD = Core::RedisScript.new("cancel/record")

        class << self
          def call(id)
            record(id)
            was_fetched = false
            PAUSES.each do |pause|
              sleep pause
              state = end_job(id)
              return state || (:fetched if was_fetched) unless state == :fetched

              was_fetched = true
            end
            :fetched
          end

          private

          def record(id)
            RECORD.call(id:, life: Native::CANCELLATION_LIFE, most: Native::MOST_CANCELLATIONS)
          end

          def end_job(id)
            state, jid, payload = JobSearch.new(id).call
            # A job that a plugin's fetcher took runs without being in a working set.
            return :running if (state.nil? || state == :fetched) && Running::Jobs.cancel(jid || id)

            Plugins::RemovedJobs.settle_payloads([payload]) if payload
            state
          end
        end
      end
      private_constant :RedisCancel
    end
  end
end
