# frozen_string_literal: true

require_relative "api_discard"
require_relative "client"
require_relative "../plugins/removed_jobs"

module Sidekiq
  module Oxide
    module Failures
      # The jobs that matched a filter at one moment. It is retried or discarded once, wherever they are by then.
      class Selection
        # As `SelectionTally` in `src/features/failures/selection.rs` describes them.
        COUNTS = %w[done paused underway dropped claimed kept].freeze
        # `gone` were nowhere to be found, and `problem` says why one of those that were `kept` was.
        Result = Data.define(*COUNTS.map(&:to_sym), :cancelled, :gone, :problem)

        def self.load(dump) = new(Failures.until_answered { Native::Selection.load(_1, dump) })

        # How many were counted in each of SETS, and in all.
        attr_reader :counts, :size

        def initialize(native)
          @native = native
          @counts = tally.slice(*SETS)
          @size = tally["size"]
        end

        def empty? = size.zero?

        def dump = @native.dump

        # Each of these two yields how many jobs it has dealt with so far, and returns a Result.
        def retry(&progress)
          client = Client.new(Sidekiq.default_configuration)
          result = in_steps(progress) do
            claimed = Core::Instance.current.with_pool { @native.retry_next(_1, client.settings) }
            pushed = claimed.map { client.writes_for(_1) }
            Core::Instance.current.with_pool { @native.commit(_1, pushed) } if claimed.any?
          end
          result.with(problem: result.problem || client.problem)
        end

        def discard(&progress)
          @api = ApiDiscard.new if ApiDiscard.wanted?
          in_steps(progress) do
            discarded, entries = Core::Instance.current.with_pool { @native.discard_next(_1, !@api.nil?) }
            discarded += @api.call(entries) if entries.any?
            Plugins::RemovedJobs.settle_payloads(discarded)
          end
        end

        private

        def tally
          so_far = JSON.parse(@native.tally)
          return so_far unless @api

          so_far.merge("done" => so_far["done"] + @api.done, "kept" => so_far["kept"] + @api.kept,
                       "refusal" => so_far["refusal"] || @api.problem)
        end

        def in_steps(progress)
          until (so_far = tally)["finished"]
            progress&.call(so_far.values_at(*COUNTS).sum)
            yield
          end
          gone = size - so_far.values_at(*COUNTS).sum
          Result.new(**so_far.slice(*COUNTS, "cancelled").transform_keys(&:to_sym), gone:, problem: so_far["refusal"])
        end
      end
    end
  end
end
