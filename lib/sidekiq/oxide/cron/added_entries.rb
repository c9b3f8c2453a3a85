# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cron
      # The entries that the app adds at run time. Redis holds them, or under Sidekiq::Testing this process does.
      module AddedEntries
        NAMING_KEYS = %w[name namespace].freeze

        @in_tests = {}

        class << self
          def add(name, fields)
            raise ConfigurationError, "it takes no name or namespace option" if fields.keys.intersect?(NAMING_KEYS)

            entry = Entry.new(fields, name, sees_classes: true).tap(&:check)
            json = JSON.generate(fields)
            return (@in_tests[entry.name] != json).tap { @in_tests[entry.name] = json } if Core::Setup.testing?

            stored = Encryption::CronEntry.stored(JSON.parse(json)) { as_stored[entry.name] }
            store(entry, JSON.generate(stored), names_queue: fields.key?("queue"))
          rescue ConfigurationError, JSON::JSONError, EncodingError => e
            raise ConfigurationError, "cannot add cron entry #{name[0, Entry::LONGEST_NAME].inspect}: #{e.message}"
          end

          def remove(name)
            return !@in_tests.delete(name).nil? if Core::Setup.testing?

            Core::Instance.current.with_pool { |pool| pool.remove_cron_entry(name) }
          end

          def all = as_stored.to_h { |name, fields| [name, Encryption::CronEntry.listed(fields, name)] }

          private

          def as_stored
            listed = Core::Setup.testing? ? @in_tests : Core::Instance.current.with_pool(&:added_cron_entries)
            listed.to_h.transform_values { |json| JSON.parse(json) }
          end

          def store(entry, fields, names_queue:)
            # Within a request, Time.zone may be the user's own.
            zone, = Line.default_zone((Time.zone_default if Time.respond_to?(:zone_default)))
            definition = JSON.generate(entry: entry.settings, zone:, names_queue:, fields:)
            registration = entry.job.registration&.then { JSON.generate(_1) }
            Core::Instance.current.with_pool { |pool| pool.add_cron_entry(definition, registration) }
          end
        end
      end
    end
  end
end
