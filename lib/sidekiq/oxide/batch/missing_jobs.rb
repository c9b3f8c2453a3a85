# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # Finds the members that a batch and its children still wait for and that no longer wait anywhere, as those that a
      # worker without the gem has run, and tells their batches how they ended.
      class MissingJobs
        OUTCOMES = %i[succeeded dead].freeze
        # A job can move from a place that is still to be searched to one that has been.
        SEARCHES = 2

        def initialize(bid)
          @bid = bid
          @store = Store.current
        end

        # Returns how many it has settled.
        def settle(outcome)
          unless OUTCOMES.include?(outcome)
            raise ArgumentError, "settle of a batch got as: #{outcome.inspect}; it must be :succeeded or :dead"
          end

          before = @store.open_members(@bid)
          missing = before.transform_values { outcome }
          SEARCHES.times { search(missing) }
          # A worker with the gem may have ended some meanwhile, and knows better.
          ended = @store.open_members(@bid).filter_map do |member, (kind, state)|
            [kind, member, missing[member]] if missing[member] && before[member].last == state
          end
          ended.tap { @store.note_progress(_1) }.size
        end

        private

        def search(missing)
          return if missing.empty?

          @store.each_stored_member do |member, is_dead|
            next unless missing.key?(member)

            is_dead ? missing[member] = :dead : missing.delete(member)
            break if missing.empty?
          end
        end
      end
      private_constant :MissingJobs
    end
  end
end
