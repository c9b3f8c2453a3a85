# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Decides how an attempt ends. The outcomes are those of `src/core/outcome.rs`.
      module Outcome
        # What is known of an attempt as it ends. A fact that is left out is false.
        #
        #   said             The outcome with which someone has called `finish`, as Sidekiq's retry code does
        #   has_effects      They also gave what to write with the ack, such as a retry entry
        #   expected         The outcome that was announced beforehand, if nothing has failed since
        #   successor        :pushed if a new job goes on with this one, and :dropped if middleware stopped that push
        #   past_deadline    It was running at the shutdown deadline
        #   left_at_quiet    It was fetched, but the process went quiet before Sidekiq began on it
        #   thread_killed    Its thread was killed, or exited
        #   last_attempt     One more strike would bury it
        #   cancelled        Someone has asked for the job to go
        #   interrupted      An exception was raised in its thread, to stop it
        #   starts_once      It has started, and must not start again
        #   must_keep        It failed in such a way that it must not be discarded
        FACTS = %i[said has_effects expected successor past_deadline left_at_quiet thread_killed last_attempt cancelled
                   interrupted starts_once must_keep].freeze
        Facts = Struct.new(*FACTS, keyword_init: true)

        class << self
          # Returns an outcome, or :as_said for the one that was said together with its effects, or else why the job
          # goes to the dead set: :thread_killed, :last_attempt, :starts_once or :must_keep.
          def of(facts)
            outcome = facts.said || beside_successor(facts) || unbooked(facts)
            return outcome if outcome in :thread_killed | :last_attempt

            # A job that catches Sidekiq::Shutdown seems to return, though it was cut short. So, as on stock, whatever
            # is running at the shutdown deadline goes back, however it then ends.
            return going_back(facts, outcome) if facts.past_deadline || (outcome in :returned | :abandoned)
            return :cancelled if facts.cancelled && facts.has_effects && (outcome in :retried | :continued)
            return :must_keep if facts.must_keep && outcome == :discarded

            facts.said ? :as_said : outcome
          end

          private

          # A job that returned has not succeeded if it goes on. It does not go on if no successor reached Redis.
          def beside_successor(facts)
            case [facts.expected, facts.successor]
            in [:succeeded, :pushed] then :continued
            in [:retried, nil | :dropped] | [:continued, :dropped] then :discarded
            else facts.expected
            end
          end

          def unbooked(facts)
            return :returned if facts.past_deadline || facts.left_at_quiet
            return :thread_killed if facts.thread_killed

            facts.last_attempt ? :last_attempt : :abandoned
          end

          def going_back(facts, outcome)
            return :cancelled if facts.cancelled
            # A successor that is already in Redis goes on with the job, so a dead entry would be a second copy.
            return facts.successor == :pushed ? :continued : :starts_once if facts.starts_once
            # A job that outlasted its interruption may do so again, so it goes back with a strike.
            return facts.interrupted ? :abandoned : :returned if facts.past_deadline

            facts.said ? :as_said : outcome
          end
        end
      end
    end
  end
end
