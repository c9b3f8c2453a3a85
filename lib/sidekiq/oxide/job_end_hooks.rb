# frozen_string_literal: true

require_relative "core/part"
require_relative "encryption"
require_relative "job_end"

module Sidekiq
  module Oxide
    # `Sidekiq::Oxide.on(:job_end)`. Until there is a hook, no job uses this feature.
    module JobEndHooks
      @hooks = []

      class << self
        def add(hook)
          raise ArgumentError, "on(:job_end) needs a block" unless hook

          @hooks << hook
          Core::Features.reconsider_classes
          nil
        end

        def hook_lists = [@hooks]

        def serves_class?(_job_class) = @hooks.any?

        def acts_in_tests?(_job) = @hooks.any?

        def on_start(execution) = (execution.attach(Call) if @hooks.any?)

        def on_outcome(execution, outcome)
          execution.attach(Call).prepare(outcome) if @hooks.any? && !execution.only_waited?(outcome)
        end

        # The outcome is decided, so a hook's error is only reported.
        def call(ending)
          @hooks.each do |hook|
            hook.call(ending)
          rescue StandardError, ScriptError => e
            Core::Report.error(e, context: "sidekiq-oxide: an on(:job_end) block raised", job: ending.job)
          end
        end
      end

      # Calls the hooks for one attempt, once its outcome has gone to the crate.
      class Call < Core::Part
        def initialize(execution)
          super
          @began = Core::Clock.monotonic
        end

        def prepare(outcome)
          job = @execution.job_hash
          error = @execution.failure&.then { Encryption.sealed(job, _1) } unless outcome == :succeeded
          @ending = JobEnd.new(job:, outcome:, error:, duration: Core::Clock.monotonic - @began)
        end

        def after_settlement = (JobEndHooks.call(@ending) if @ending)
      end
    end
    private_constant :JobEndHooks
  end
end
