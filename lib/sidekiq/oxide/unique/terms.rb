# frozen_string_literal: true

require "digest/sha1"

module Sidekiq
  module Oxide
    module Unique
      # What a twin must meet for a push to be dropped in its favour. The terms follow the jid in a lock's name, so they
      # reach Redis by every way that a push can take, and stay there for the next push to be compared with.
      #
      #   after   The jid of the equal job that makes the push, and hands its lock over
      #   for     A digest of the batch and the waiters that must hear how the work ends
      #   id      An Active Job's own id, by which it can be cancelled
      #   until   The deadline of `expires_in`
      #
      # `stands_in` in `src/features/unique/guard.lua` is the judge. `met_by?` is its double for Sidekiq::Testing.
      class Terms
        TERM = /;([a-z]+)=([^;]*)/
        # In ms. Hosts' clocks differ, so of two pushes the later may have the earlier deadline.
        CLOCK_SLACK = 1000

        class << self
          # `pusher` is the lock of the job that makes the push, if the two are equal.
          def for_push(job, pusher)
            deadline = Lock.deadline(job)
            new("after" => pusher && jid_in(pusher), "for" => scope(job), "id" => Core::ActiveJobSupport.id(job),
                "until" => deadline && (deadline * 1000).ceil)
          end

          def in_lock(lock) = new(lock.scan(TERM).to_h)

          def jid_in(lock) = lock.sub(/\A\h*:/, "").gsub(TERM, "")

          # The batch and the waiters that hear how the job ends.
          def scope(job)
            # Another gem's batch has counted this very job, and would wait for ever. sidekiq-batch's key is a Symbol.
            return job["jid"] if (job[:bid] || job["bid"]) && !job.key?(Batch::Membership::KEY)

            bid = job[Batch::Membership::KEY]&.to_s&.[](/\A[^:]*/)
            listeners = [*bid, *Array(job[JobWaiter::Tracking::KEY]).drop(1)]
            ::Digest::SHA1.hexdigest(listeners.join(" "))[0, 16] if listeners.any?
          end
        end

        def initialize(terms)
          @terms = terms.compact
        end

        def scope = @terms["for"]

        # In ms since the epoch.
        def deadline = @terms["until"]&.to_i

        def met_by?(lock)
          twin = Terms.in_lock(lock)
          return false if @terms["after"] == Terms.jid_in(lock) || (scope && scope != twin.scope)

          twin.deadline.nil? || (!deadline.nil? && deadline + CLOCK_SLACK >= twin.deadline)
        end

        def to_s = @terms.map { |name, value| ";#{name}=#{value}" }.join
      end
    end
  end
end
