# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Failures
      # Discards entries one by one through Sidekiq's API, for an app in which another gem listens to that.
      class ApiDiscard
        OURS = File.expand_path("..", __dir__)

        def self.wanted?
          patches = [RetrySet, DeadSet].flat_map { Core::Compat.patches(_1, :delete_by_value) }
          patches += Core::Compat.patches(SortedEntry, :delete)
          patches.any? { !_1.source_location&.first&.start_with?("#{OURS}/") }
        end

        # How many went, how many stayed, and why the first of those did.
        attr_reader :done, :kept, :problem

        def initialize
          @sets = [RetrySet.new, DeadSet.new, ScheduledSet.new].to_h { [_1.name, _1] }
          @done = @kept = 0
        end

        # Takes each entry's set and payload. Returns the jobs that went and were not yet dead.
        def call(entries)
          # The gems load a job's class and arguments.
          gone = Sidekiq.default_configuration[:reloader].call { entries.select { |set, entry| delete(set, entry) } }
          gone.filter_map { |set, entry| entry unless set == "dead" }
        end

        private

        # A patch returns what it likes, and may raise before the removal or after it. So Redis is asked.
        def delete(set, entry)
          score = score_of(set, entry) or return false
          error = error_of { SortedEntry.new(@sets[set], score, entry).delete }
          return @done += 1 unless score_of(set, entry)

          @kept += 1
          @problem ||= "another gem's patch of Sidekiq's API #{error ? "raised #{error.class}" : "kept it"}"
          false
        end

        def error_of
          yield
          nil
        rescue StandardError => e
          e
        end

        def score_of(set, entry) = Sidekiq.redis { _1.call("ZSCORE", set, entry) }
      end
    end
  end
end
