# frozen_string_literal: true

require_relative "ending/api_patches"
require_relative "ending/copies"
require_relative "ending/visit"

module Sidekiq
  module Oxide
    # Removes jobs that no worker has, in the Redis that Sidekiq's API would use. The script that removes a job also
    # ends its ties: its lock, its place in a batch, and its waiters. See `src/features/ending/`.
    module Ending
      API = Core::RedisScript.new("ending/api")
      # Of those pushed during a `clear`, which a fast producer would otherwise keep going for ever.
      MOST_LATE_JOBS = 50_000

      class << self
        def install_in_api = ApiPatches.install

        def ties = [Copies::KEY]

        def push_fields = Copies::TIES

        def on_push(push)
          return unless Copies.copy?(push.jobs.first, push.given_fields, push.sink)

          Copies.mark(push.jobs)
          push.listeners << ->(_written, _dropped) { Copies.tell_redis(push.jobs, push.pool) }
        end

        # Another gem's poller has taken a job out of its set before it pushes it again.
        def on_push_stopped(job) = gone(Copies.ties_of(job), "retry")

        def tied?(payload) = payload.b.include?('"oxide_')

        # Returns how many entries went.
        def remove_entry(set, entry, later:)
          purpose = later ? "end_later" : "end"
          call(set, "remove", payload: entry, purpose: Core::Push::Recording.due_jid ? "debounce" : purpose)
        end

        # Yields the entry once it has left the set, if it was there.
        def take_entry(set, entry)
          call(set, "remove", payload: entry, purpose: "take") == 1 && hand_over(entry) { yield entry }
        end

        # Yields the first entry and its score once it has left the set, if there was one.
        def pop_entry(set)
          entry, score = call(set, "pop")
          !entry.nil? && hand_over(entry) { yield entry, Float(score) }
        end

        def clear_queue(name)
          began = Sidekiq.redis { _1.call("TIME") }.then { |seconds, micros| seconds.to_i + (micros.to_i / 1e6) }
          clear("queue:#{name}", "clear_queue", began:)
        end

        def clear_set(name) = clear(name, "clear_set")

        # Ends a job that was removed for the caller, unless it has been pushed again.
        def decide(payload) = (call("queues", "decide", payload:) if tied?(payload))

        def gone(payload, from) = (call(from, "gone", payload:) if tied?(payload))

        def killed(payload) = (call("dead", "killed", payload:) if tied?(payload))

        def copied(payloads) = call("queues", "copied", copies: payloads)

        private

        def hand_over(entry)
          yield
          true
        ensure
          decide(entry)
        end

        def clear(key, action, **)
          _, left = call(key, action, **)
          most = left + MOST_LATE_JOBS
          while left.positive? && most.positive?
            removed, left = call(key, action, **)
            most -= removed
          end
        end

        def call(key, action, **) = API.call(key:, action:, **)
      end
    end
    private_constant :Ending
  end
end
