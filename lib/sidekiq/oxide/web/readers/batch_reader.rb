# frozen_string_literal: true

require_relative "../../core/set_scan"

module Sidekiq
  module Oxide
    module Web
      module Readers
        # Reads a page at a time of what Batch::Status does not give. docs/redis.md describes the keys.
        class BatchReader
          # `entry` is the job in a sorted set, if it was found there. Under `retry_on` that is the scheduled set.
          FailedJob = Data.define(:jid, :dead, :entry) do
            # The class and the message.
            def error
              return entry[Batch::Membership::ERROR].to_a unless entry["error_class"]

              [entry["error_class"], entry["error_message"]]
            end
          end

          MOST_SCAN_STEPS = 100

          class << self
            def find(bid)
              Batch::Status.new(bid)
            rescue Batch::NoSuchBatch
              nil
            end

            # Newest first. An index can still name a batch that has expired.
            def listed(index, offset, count)
              key = Batch::RedisStore::INDEXES[index]
              bids = Sidekiq.redis { _1.call("ZREVRANGE", key, offset, offset + count - 1) }
              bids.filter_map { find(_1) }
            end
          end

          def initialize(bid)
            @bid = bid
          end

          # Its children that have not succeeded, and its `jobs` blocks that are still open.
          def step_count = call("ZCARD", key(Native::Keys::STEPS_ENDING))

          # The dead ones first. An open block's name is no batch's, so it is left out.
          def children(offset, count)
            worst_first(Native::Keys::STEPS_ENDING, offset, count).filter_map { |bid, _| BatchReader.find(bid) }
          end

          def failed_jobs(offset, count) = with_entries(worst_first(Native::Keys::FAILED_ENDING, offset, count))

          def failed_callbacks(count)
            with_entries(worst_first(Native::Keys::CALLBACKS_ENDING, 0, count).select { |_, state| state.positive? })
          end

          private

          def key(part) = "#{Native::Keys::BATCH_PREFIX}#{@bid}#{part}"

          def call(*command) = Sidekiq.redis { _1.call(*command) }

          def worst_first(part, offset, count) = call("ZREVRANGE", key(part), offset, offset + count - 1, "WITHSCORES")

          def with_entries(members)
            members.group_by { |_, state| state >= Batch::RedisStore::DEAD }.flat_map do |dead, group|
              jids = group.map(&:first)
              sets = dead ? [Sidekiq::DeadSet] : [Sidekiq::RetrySet, Sidekiq::ScheduledSet]
              entries = sets.reduce({}) do |found, set|
                found.size == jids.size ? found : found.merge(find_entries(set.new, jids - found.keys))
              end
              jids.map { FailedJob.new(_1, dead, entries[_1]) }
            end
          end

          # A batch knows a job by its first jid, which an Active Job's retry keeps only in this field.
          def find_entries(set, jids)
            field = %("oxide_batch":"#{@bid}:)
            first_jid = /#{Regexp.escape(field)}([^"]*)/
            matches = Core::SetScan.matches(set.name, "*#{field}*", most_steps: MOST_SCAN_STEPS)
            matches.each_with_object({}) do |(payload, score), found|
              jid = payload.b[first_jid, 1]
              found[jid] = Sidekiq::SortedEntry.new(set, score, payload) if jids.include?(jid)
              break found if found.size == jids.size
            end
          end
        end
      end
    end
  end
end
