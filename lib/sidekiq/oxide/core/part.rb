# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # What one feature keeps for one attempt. It is made by `Execution#attach`, and only for a job that needs it.
      class Part
        def initialize(execution)
          @execution = execution
        end

        # Sidekiq has done with the job, whose outcome may still be open.
        def before_conclusion = nil

        # The outcome is about to go to the crate.
        def on_settle(_outcome) = nil

        # The last that the thread does before it takes its next job.
        def after_settlement = nil
      end
    end
  end
end
