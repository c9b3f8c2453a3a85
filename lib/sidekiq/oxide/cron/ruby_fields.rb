# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cron
      # Turns the arguments of `register` and `add` into the fields of an Entry, as plain JSON values.
      module RubyFields
        class << self
          def of(line, job, options)
            fields = options.transform_keys(&:to_s).compact
            fields["tz"] &&= zone_name(fields["tz"])
            fields["context"] &&= class_names(fields["context"])
            # In a file, a string would be read as JSON.
            fields["args"] = [fields["args"]] if fields["args"].is_a?(String) || fields["args"].is_a?(Symbol)
            plain(fields.merge("cron" => line, "class" => job.is_a?(Module) ? job.name : job))
          end

          private

          def zone_name(zone)
            zone = ActiveSupport::TimeZone::MAPPING.fetch(zone, zone) if defined?(ActiveSupport::TimeZone)
            zone = zone.tzinfo if zone.respond_to?(:tzinfo)
            zone.respond_to?(:identifier) ? zone.identifier : zone
          end

          # As in `{ acts_as_tenant: { class: Account, id: 7 } }`.
          def class_names(value)
            return value.transform_values { |item| class_names(item) } if value.is_a?(Hash)

            value.is_a?(Module) ? value.name : value
          end

          # JSON would write any other object as its `to_s`.
          def plain(value)
            case value
            when nil, true, false, Integer, Float, String then value
            when Symbol then value.name
            when Array then value.map { |item| plain(item) }
            when Hash then value.to_h { |key, item| [key.to_s, plain(item)] }
            else convert(value)
            end
          end

          def convert(value)
            return value.to_i if defined?(ActiveSupport::Duration) && value.is_a?(ActiveSupport::Duration)
            return { Arguments::GLOBAL_ID => value.to_global_id.to_s } if value.respond_to?(:to_global_id)

            raise ArgumentError, "a cron entry can hold only JSON values and records, not a #{value.class}"
          end
        end
      end
    end
  end
end
