# frozen_string_literal: true

require_relative "core/server_part"
require_relative "history/filter"
require_relative "history/memory_records"
require_relative "history/redis_records"

module Sidekiq
  module Oxide
    # The `history` setting. The crate records each attempt by itself (`src/features/history/`), so Ruby has a word to
    # say only of one that has not succeeded, or whose arguments are secret.
    module History
      Configuration.define(:history, nil, "megabytes, as a whole number from 1 to 4096, or off", off: nil) do |value|
        whole(1..4096, value)
      end

      RECORDS = Core::Backend.new(live: RedisRecords, test: MemoryRecords)
      # The crate keeps less, once it has looked through this much for secrets.
      LONGEST_MESSAGE = 1000

      class << self
        def on_configure(_settings)
          @is_on = nil
          Core::Features.reconsider_classes
        end

        # Not for a monitor, which runs no job and may not have the app's filters.
        def server_part(server) = (Settings.new(server) if on? && server.launcher)

        def acts_in_tests?(_job) = on?

        def serves_class?(job_class) = on? && (Core::Backend.tests_possible? || Filter.secret?(job_class))

        def on_foreign_fetch(execution) = (execution.remark(payload: text(execution.job)) if on?)

        def on_outcome(execution, outcome)
          return unless on?

          job = execution.job_hash
          error = error_fields(execution.failure) unless outcome == :succeeded
          return RECORDS.current.note_inline(job, outcome, error) if execution.inline?

          in_clear = Encryption.left_in_clear?(job)
          error&.delete(:error_message) if in_clear
          execution.remark(**error.to_h, has_only_waited: execution.only_waited?(outcome),
                                         hides_arguments: in_clear || Filter.hides_arguments_of?(job))
          # The crate has no payload of a job that is buried unread.
          execution.remark(payload: JSON.generate(names_of(job))) if execution.buried? && execution.own_fetch?
        end

        # A job that a test has cancelled has no execution.
        def on_end(job, outcome, _next_run)
          RECORDS.current.note_inline(job, outcome, nil) if on? && outcome == :cancelled
          nil
        end

        private

        def on? = @is_on.nil? ? @is_on = Core::Setup.active? && !Core::Setup.configuration.history.nil? : @is_on

        def names_of(job) = job.slice("jid", "class", "wrapped", "queue").compact.transform_values { text(_1) }

        def error_fields(error)
          return unless error

          { error_class: text(error.class.name), error_message: text(error.message.to_s[0, LONGEST_MESSAGE]) }
        rescue StandardError
          { error_class: text(error.class.name) }
        end

        def text(value) = String.new(value.to_s, encoding: "UTF-8").scrub
      end

      class Settings < Core::ServerPart
        def add_settings(settings) = settings[:history] = { bytes: megabytes << 20, filter: Filter.settings }

        def summary = "history (#{megabytes} MB)"

        private

        def megabytes = Core::Setup.configuration.history
      end
    end
    private_constant :History
  end
end
