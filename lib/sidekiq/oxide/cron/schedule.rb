# frozen_string_literal: true

require_relative "foreign_poller"
require_relative "schedule_file"

module Sidekiq
  module Oxide
    module Cron
      # A process's own entries: those of `cron_file`, and those that the app's code has registered.
      class Schedule
        class << self
          def of_worker(config)
            path = unshared_path
            queues = config.capsules.values.flat_map(&:queues).map(&:to_s)
            file = ScheduleFile.new(path, sees_classes: true, queues:) if path
            new(file, Registry.entries(sees_classes: true, &:check)).tap do |schedule|
              ForeignPoller.refuse_shared_entries(schedule.entries.map(&:name))
            end
          end

          # The app's code is loaded for its Redis settings, so an entry there that needs a worker is no fault.
          def of_monitor
            path = Core::Setup.configuration.cron_file
            file = ScheduleFile.new(path, sees_classes: false) if path
            own, others = Registry.entries(sees_classes: false).partition { |entry| entry.job.queue }
            new(file, own, others.map { "Cron entry #{_1.name.inspect} has no queue, so only workers run it" })
          end

          # Without the app's classes, it is taken on trust that the workers have them.
          def to_check(sees_classes:)
            path = unshared_path
            file = ScheduleFile.new(path, sees_classes:, check_classes: sees_classes) if path
            new(file, Registry.entries(sees_classes:, &:check))
          end

          private

          def unshared_path = Core::Setup.configuration.cron_file&.tap { |path| ForeignPoller.refuse_shared_file(path) }
        end

        attr_reader :entries, :zone

        def initialize(file, registered, warnings = [])
          @file = file
          @zone, zone_warning = Line.default_zone
          @warnings = [*zone_warning, *file&.warnings, *warnings]
          @entries = Entry.check_together([*file&.entries, *registered])
        rescue ConfigurationError => e
          raise ConfigurationError, "sidekiq-oxide: cron: #{e.message}", cause: nil
        end

        # Even an empty schedule is polled: it replaces an earlier one, and entries may be added at run time.
        def poll? = Registry.poll? || @file&.for_this_process? || false

        def warnings = @warnings + entries.flat_map(&:warnings)
      end
    end
  end
end
