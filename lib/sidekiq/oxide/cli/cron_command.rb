# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      # Named so that `Cron` still means Oxide's module in the other commands.
      class CronCommand < Command
        usage "cron ACTION NAME...", "Act on cron entries: disable, enable, run (once, now) or remove"
        audited

        ACTIONS = %w[disable enable run remove].freeze
        OUTCOMES = {
          disabled: "is disabled", already_disabled: "was disabled already",
          enabled: "is enabled", already_enabled: "was not disabled",
          requested: "has a run waiting", already_waiting: "had a run waiting already, so no other is added",
          already_run: "has just been run, so it is not run again"
        }.freeze

        # A name that is refused does not delay the others.
        def run(action = nil, *names)
          raise Error, "cron needs disable, enable, run or remove, and then a name" unless ACTIONS.include?(action)
          raise Error, "cron #{action} needs at least one entry's name" if names.empty?

          audit.action = action
          audit.subject = "cron entry #{names.join(", ")}"
          refusals = names.filter_map { |name| action == "remove" ? remove(name) : control(action, name) }
          raise Error, refusals.join(". Also, ") if refusals.any?
        end

        private

        # This and `control` return the reason for a refusal.
        def remove(name)
          return "no cron entry #{name.inspect} was added at run time" unless Oxide.cron.remove(name)

          audit.count += 1
          puts printable("#{name.scrub} is removed")
        end

        def control(action, name)
          reply = Cron::Control.public_send(action, name)
          return "there is no cron entry #{name.inspect}; status lists them" unless reply
          return "#{name.inspect} stays disabled by its own status" if reply.outcome == :disabled_by_file

          audit.count += 1 unless reply.outcome.start_with?("already")
          puts printable(describe(name.scrub, reply))
        end

        def describe(name, reply)
          sentences = ["#{name} #{OUTCOMES.fetch(reply.outcome)}"]
          sentences << "Runs dropped before they were pushed: #{reply.dropped}" if reply.dropped.positive?
          sentences << "No poller is alive for it, so nothing runs until one starts" if reply.awaits_poller?
          sentences.join(". ")
        end
      end
    end
  end
end
