# frozen_string_literal: true

require_relative "api_discard"
require_relative "client"
require_relative "../plugins/removed_jobs"

module Sidekiq
  module Oxide
    module Failures
      # The entries that matched a filter at one moment. It is retried or discarded once.
      class Selection
        # What became of a selection's jobs. `done` were retried or discarded, `dropped` were stopped by client
        # middleware, and `gone` had left their set. Still there are `claimed`, which another process has, and
        # `kept`, which could not be pushed or deleted, one of them for the reason in `problem`.
        Result = Data.define(:done, :dropped, :gone, :claimed, :kept, :problem)

        # How many are in "retry", and in "dead".
        attr_reader :counts

        def initialize(native)
          @native = native
          @counts = tally.slice(*SETS)
        end

        def size = counts.values.sum

        def empty? = size.zero?

        def last_failed_at = tally["last_failed_at"]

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
          return discard_through_api(&progress) if ApiDiscard.wanted?

          in_steps(progress) do
            Plugins::RemovedJobs.settle_payloads(Core::Instance.current.with_pool { @native.discard_next(_1) })
          end
        end

        private

        def discard_through_api
          api = ApiDiscard.new
          until tally["finished"]
            yield api.done + api.kept if block_given?
            Plugins::RemovedJobs.settle_payloads(api.call(Core::Instance.current.with_pool { @native.read_next(_1) }))
          end
          gone = size - api.done - api.kept
          Result.new(done: api.done, dropped: 0, gone:, claimed: 0, kept: api.kept, problem: api.problem)
        end

        def tally = JSON.parse(@native.tally)

        def in_steps(progress)
          until (so_far = tally)["finished"]
            progress&.call(so_far.values_at("done", "dropped", "kept").sum)
            yield
          end
          counted = so_far.slice("done", "dropped", "claimed", "kept").transform_keys(&:to_sym)
          Result.new(**counted, gone: size - counted.values.sum, problem: so_far["refusal"])
        end
      end
    end
  end
end
