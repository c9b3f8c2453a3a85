# frozen_string_literal: true

require_relative "burial"
require_relative "outcome"
require_relative "part"

module Sidekiq
  module Oxide
    module Core
      # Ends a fetched attempt that has not simply succeeded. It gathers the facts, and does what Outcome decides.
      class Conclusion < Part
        # Set if the gem, and not Sidekiq's retry code, has sent the job to the dead set.
        attr_reader :burial

        def decide(said, effects)
          case (ruling = Outcome.of(facts(said, effects)))
          when :as_said then @execution.settle(said, effects)
          when :thread_killed then bury(new_burial.thread_killed)
          when :last_attempt then bury(new_burial.abandoned(@execution.recoveries + 1, @execution.failure))
          when :starts_once then bury(Features.ask(:burial_if_interrupted, @execution))
          # Sidekiq calls the death handlers itself, as for any job that it discards.
          when :must_keep then @execution.settle(:dead, Features.ask(:burial_if_discarded, @execution).effects)
          else @execution.settle(ruling, nil)
          end
        end

        def bury(burial)
          @burial = burial
          @execution.note_failure(burial.error)
          @execution.settle(burial.kept? ? :dead : :discarded, burial.effects)
        end

        def after_settlement = (@execution.once_settled { @burial.call_handlers(@execution.server.config) } if @burial)

        private

        def new_burial = Burial.new(@execution.job, @execution.queue_name)

        def facts(said, effects)
          attempt = @execution
          Outcome::Facts.new(
            said:, has_effects: !effects.nil?, expected: attempt.expected, successor: attempt.successor.state,
            past_deadline: attempt.past_deadline, left_at_quiet: !attempt.dispatched && attempt.server.quiet?,
            thread_killed: thread_killed?, last_attempt: attempt.last_attempt, cancelled: attempt.cancelled?,
            interrupted: attempt.stop&.interrupted?, starts_once: Features.ask(:burial_if_interrupted, attempt),
            must_keep: Features.ask(:burial_if_discarded, attempt)
          )
        end

        # Ruby also kills every thread as the process exits, after the main one has ended.
        def thread_killed?
          @execution.own_fetch? && @execution.dispatched && Thread.current.status == "aborting" && Thread.main.alive?
        end
      end
    end
  end
end
