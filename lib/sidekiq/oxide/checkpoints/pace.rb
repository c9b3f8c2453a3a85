# frozen_string_literal: true

require_relative "../core/part"

module Sidekiq
  module Oxide
    module Checkpoints
      # Decides which of one attempt's checkpoints are saved. No job fails or waits for long because one cannot be.
      class Pace < Core::Part
        ALWAYS_SAVED = 1000
        # After those, a cursor that moves faster than Redis answers is saved only this much more rarely than it could
        # be. Otherwise a job of a million quick items would spend its time on round trips.
        WORK_PER_SAVE = 20
        LONGEST_GAP = 1
        PAUSE_AFTER_FAILURE = 30

        def initialize(execution)
          super
          @saves = 0
          @next_at = @resumes_at = 0
        end

        def save(ends_step: false)
          began = Core::Clock.monotonic
          return if began < (ends_step ? @resumes_at : @next_at) || unfinished_writes?

          yield
          ended = Core::Clock.monotonic
          @next_at = ended + [(ended - began) * WORK_PER_SAVE, LONGEST_GAP].min if (@saves += 1) >= ALWAYS_SAVED
        rescue StandardError => e
          note_failure(e)
        end

        private

        # A crash would undo the work so far, and the job must then not go on from behind it.
        def unfinished_writes? = Core::PushScope.any_open? || Core::Transactions.open.any?

        # Another error's message may quote the cursor, which can be a secret.
        def note_failure(error)
          cause = REDIS_ERRORS.any? { error.is_a?(_1) } ? error.message : error.class
          Core::Report.warn("a checkpoint is not saved, so a crash would repeat work: #{cause}") if @resumes_at.zero?
          @next_at = @resumes_at = Core::Clock.monotonic + PAUSE_AFTER_FAILURE
        end
      end
    end
  end
end
