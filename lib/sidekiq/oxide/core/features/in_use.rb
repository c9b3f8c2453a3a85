# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Features
        # The features that some jobs use together. Each such job runs their steps, so who has which is found once.
        class InUse
          def initialize(features)
            steps = %i[on_start around_middleware before_perform on_end on_outcome]
            @on_start, @around_middleware, @before_perform, @on_end, @on_outcome =
              steps.map { |step| features.select { _1.respond_to?(step) } }
          end

          def on_start(execution) = @on_start.each { _1.on_start(execution) }

          def on_outcome(execution, outcome) = @on_outcome.each { _1.on_outcome(execution, outcome) }

          # Yields to the app's middleware, unless a feature ends the attempt. Each gets the later ones as its block.
          def around_middleware(execution, instance, index = 0, &rest)
            feature = @around_middleware[index] or return (yield if before_perform(execution, instance, 0))
            feature.around_middleware(execution, instance) { around_middleware(execution, instance, index + 1, &rest) }
          end

          # What the job's end means to the features. Each effect is an array that begins with its kind. One
          # feature alone may give nil for none.
          def effects_of(job, outcome, next_run)
            return @on_end.first.on_end(job, outcome, next_run) if @on_end.size == 1

            effects = []
            @on_end.each do |feature|
              own = feature.on_end(job, outcome, next_run)
              effects.concat(own) if own
            end
            effects
          end

          private

          def before_perform(execution, instance, index)
            feature = @before_perform[index] or return true
            feature.before_perform(execution, instance) { before_perform(execution, instance, index + 1) }
          end
        end
      end
    end
  end
end
