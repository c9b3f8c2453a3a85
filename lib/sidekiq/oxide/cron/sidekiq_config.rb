# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cron
      # A sidekiq.yml that has sidekiq-scheduler's schedule: under `scheduler`, or at the top as before its version 5.
      class SidekiqConfig
        OPTIONS = %w[schedule enabled dynamic dynamic_every listened_queues_only rufus_scheduler_options].freeze
        SETTINGS = %w[concurrency verbose].freeze

        class << self
          # Nil for any other file.
          def of(content)
            top = by_name(content)
            return refuse_bare(top) unless [top, *top.values].any? { |section| nests_schedule?(by_name(section)) }

            # Sidekiq lets an environment's section replace whole keys.
            section = top.merge(by_name(top[Environment.current]))
            new(section, by_name(section["scheduler"]))
          end

          private

          def refuse_bare(top)
            return unless top.keys.intersect?(SETTINGS) && top.values.none? { |value| SchedulerEntry.timed?(value) }

            raise ConfigurationError, "it has Sidekiq's settings, but no schedule under :scheduler: and :schedule:"
          end

          def by_name(section) = section.is_a?(Hash) ? section.transform_keys(&:to_s) : {}

          # A plain schedule may have an entry, or an argument, named `scheduler` or `schedule`.
          def nests_schedule?(section)
            return false if section.keys.intersect?(%w[cron every interval class])

            options = by_name(section["scheduler"]).keys
            entries = by_name(section["schedule"])
            options.include?("schedule") || (options.any? && (options - OPTIONS).empty?) ||
              (entries.values.any? { |entry| SchedulerEntry.timed?(entry) } && !SchedulerEntry.timed?(entries))
          end
        end

        def initialize(section, scheduler)
          @options = section.slice(*OPTIONS).merge(scheduler)
          @beside_schedule = section.merge(scheduler).except(*OPTIONS, "scheduler")
        end

        # The names of entries that are indented too little. sidekiq-scheduler passes over them without a word.
        def misplaced = @beside_schedule.select { |_, value| SchedulerEntry.timed?(value) }.keys

        def schedule = @options["schedule"]

        def enabled? = SchedulerEntry.flag(@options, "enabled", true)

        def listened_queues_only? = SchedulerEntry.flag(@options, "listened_queues_only", false)
      end
    end
  end
end
