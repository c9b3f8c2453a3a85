# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # How the core reaches the features, none of which it knows. A feature is a module, and each of its steps is a
      # method of that module. It defines only those that it needs.
      #
      #   on_require(settings)          The gem is loaded. Nothing may be checked yet, as the app can still turn it off.
      #   on_configure(settings)        The settings may have changed. It is called with the gem off too.
      #   process_settings(settings)    Returns what to add to the settings of the native process.
      #   on_process(process)           The native process has been made.
      #   install_in_api                The gem is on. Patches Sidekiq's API; it may be called again.
      #
      # On the way of a push:
      #
      #   options                       Returns the `sidekiq_options` that it adds.
      #   check_options(job)            Before the client middleware, for a new job that has any feature's option.
      #   acts_in_tests?(job)           Whether Sidekiq::Testing must run this job through our server middleware.
      #   push_span(job)                With tracing on, returns what Ruby adds to the push's span.
      #   on_push_stopped(job)          Client middleware has stopped the job.
      #   push_fields                   Returns the fields for which it needs `on_push`. Without any, a push is plain.
      #   on_push(push)                 Changes a Push. With the gem off, only if it has `steps_when_off?`.
      #   on_push_scope                 The app is opening a PushScope.
      #   ties                          Returns the fields that a job's successor takes over.
      module Features
        class << self
          def list=(features)
            @by_step = Hash.new { |known, step| known[step] = features.select { _1.respond_to?(step) }.freeze }
          end

          # The features that have this step, in the list's order.
          def with(step) = @by_step[step]

          # Returns each feature's result.
          def call(step, *arguments) = with(step).map { _1.public_send(step, *arguments) }
        end
      end
    end
  end
end
