# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cron
      # An entry's `args`, built afresh for each push.
      class Arguments
        # sidekiq-cron writes a record as a hash with this one key.
        GLOBAL_ID = "_sc_globalid"

        def initialize(json, date:, symbolize:)
          @json = json
          @date = date
          @symbolize = symbolize
        end

        def plain = JSON.parse(@json).tap { |list| list << Time.now.to_f if @date }

        def records? = replace_records(JSON.parse(@json)) { nil } != JSON.parse(@json)

        # For an Active Job's class, which serializes them itself.
        def for_active_job(locate: true)
          list = locate ? replace_records(plain) { |id| GlobalID::Locator.locate(id) } : plain
          list.map { |value| symbolize?(value) ? value.transform_keys(&:to_sym) : value }
        end

        # As Active Job would have serialized them.
        def serialized
          plain.map do |value|
            serialized = replace_records(value) { |id| { "_aj_globalid" => id } }
            symbolize?(value) ? serialized.merge("_aj_symbol_keys" => value.keys) : serialized
          end
        end

        private

        def symbolize?(value) = @symbolize && value.is_a?(Hash) && !record?(value)

        def record?(value) = value.is_a?(Hash) && value.keys == [GLOBAL_ID]

        def replace_records(value, &replace)
          return yield(value[GLOBAL_ID]) if record?(value)

          case value
          when Array then value.map { |item| replace_records(item, &replace) }
          when Hash then value.transform_values { |item| replace_records(item, &replace) }
          else value
          end
        end
      end
    end
  end
end
