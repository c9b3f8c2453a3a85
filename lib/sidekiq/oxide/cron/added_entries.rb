# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cron
      # The entries that the app adds at run time.
      module AddedEntries
        NAMING_KEYS = %w[name namespace].freeze

        module RedisStore
          class << self
            def add(entry, fields)
              stored = Encryption::CronEntry.stored(fields) { all.to_h[entry.name]&.then { JSON.parse(_1) } }
              store(entry, JSON.generate(stored), names_queue: fields.key?("queue"))
            end

            def remove(name) = Core::Instance.current.with_pool { Native::Cron.remove_entry(_1, name) }

            def all = Core::Instance.current.with_pool { Native::Cron.added_entries(_1) }

            private

            def store(entry, fields, names_queue:)
              # Within a request, Time.zone may be the user's own.
              zone, = Line.default_zone((Time.zone_default if Time.respond_to?(:zone_default)))
              definition = JSON.generate(entry: entry.settings, zone:, names_queue:, fields:)
              registration = entry.job.registration&.then { JSON.generate(_1) }
              Core::Instance.current.with_pool { Native::Cron.add_entry(_1, definition, registration) }
            end
          end
        end

        # Under Sidekiq::Testing this process keeps them.
        module MemoryStore
          @entries = {}

          def self.add(entry, fields)
            json = JSON.generate(fields)
            (@entries[entry.name] != json).tap { @entries[entry.name] = json }
          end

          def self.remove(name) = !@entries.delete(name).nil?

          def self.all = @entries
        end

        STORE = Core::Backend.new(live: RedisStore, test: MemoryStore)

        class << self
          def add(name, fields)
            raise ConfigurationError, "it takes no name or namespace option" if fields.keys.intersect?(NAMING_KEYS)

            entry = Entry.new(fields, name, sees_classes: true).tap(&:check)
            STORE.current.add(entry, JSON.parse(JSON.generate(fields)))
          rescue ConfigurationError, JSON::JSONError, EncodingError => e
            raise ConfigurationError, "cannot add cron entry #{name[0, Entry::LONGEST_NAME].inspect}: #{e.message}"
          end

          def remove(name) = STORE.current.remove(name)

          def all = STORE.current.all.to_h { |name, json| [name, Encryption::CronEntry.listed(JSON.parse(json), name)] }
        end
      end
    end
  end
end
