# frozen_string_literal: true

require_relative "../cron/schedule"

module Sidekiq
  module Oxide
    class CLI
      # Reads what a worker reads at boot, and reaches no Redis.
      class Check < Command
        RUNS = 3

        usage "check", "Check the settings and the schedule, with no Redis, and show the next runs"
        option "--cron-file PATH", "check this schedule (default: cron_file)"
        option "--environment NAME", "read that section of the schedule (default: as sidekiq does)"
        option "--strict", "fail on a warning too"

        def self.needs_server_settings? = true

        def run
          settings = Core::Setup.configuration
          settings.override(cron_file: options[:"cron-file"])
          return puts "enabled is false, so no other setting is read" unless settings.enabled

          Sidekiq.default_configuration[:environment] = options[:environment] if options[:environment]
          settings.check { nil }
          Core::Instance.current.redis_settings.to_h
          schedule = Cron::Schedule.to_check(sees_classes: options.key?(:require))
          puts next_runs(schedule), ""
          conclude(variable_warnings + schedule.warnings)
        end

        private

        # The app's own settings give each warning only once, and may have done so while the app loaded.
        def variable_warnings = [].tap { |found| Configuration.new.check { |warning| found << warning } }

        def next_runs(schedule)
          table("Cron", ["NAME", "CLASS", "SCHEDULE", "ZONE", "NEXT RUNS"], schedule.entries.flat_map do |entry|
            name, line, job_class = entry.settings.values_at(:name, :cron, :class)
            zone, times = Native::Cron.preview(line, schedule.zone, Time.now.to_i, RUNS)
            first, *later = entry.enabled? ? times : ["disabled"]
            [[name, job_class, line, zone || "the host's", first], *later.map { |time| ["", "", "", "", time] }]
          end, &:itself)
        end

        def conclude(warnings)
          $stdout.flush
          warnings.each { |warning| $stderr.write("sidekiq-oxide: warning: #{printable(warning)}\n") }
          raise Error, "--strict allows no warning" if options[:strict] && warnings.any?

          unseen = " The app's own code and classes were not checked; give -r for that." unless options[:require]
          puts "The settings and the schedule are valid.#{unseen}"
        end
      end
    end
  end
end
