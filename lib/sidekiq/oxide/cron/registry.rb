# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cron
      # The entries that the app's code has registered. They are read at boot, when its classes can be loaded.
      module Registry
        # Each entry's fields, and the place in the code that registered it.
        @places = {}
        @poll = false

        class << self
          def poll? = @poll

          def poll! = @poll = true

          # Rails may run a block more than once, so a repeat of the very same entry adds nothing.
          def register(fields, place)
            return if @places.key?(fields)

            late = "The cron entry at #{place} is registered after boot, so it does not run. Use add at run time"
            Core::Report.warn(late) if Core::Instance.current.server
            @places[fields] = place
            poll!
          end

          # Yields each entry, so that a refusal of it names its place. An entry is named for its class by default.
          def entries(sees_classes:)
            counts = Hash.new(0)
            @places.map do |fields, place|
              name = fields.fetch("name") do
                class_name = fields["class"].to_s.delete_prefix("::")
                (counts[class_name] += 1) == 1 ? class_name : "#{class_name}-#{counts[class_name]}"
              end
              Entry.new(fields, name.to_s, sees_classes:).tap { |entry| yield entry if block_given? }
            rescue ConfigurationError => e
              message = "sidekiq-oxide: cron entry #{name.inspect} at #{place}: #{e.message}"
              raise ConfigurationError, message, cause: nil
            end
          end
        end
      end
    end
  end
end
