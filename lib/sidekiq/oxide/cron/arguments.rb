# frozen_string_literal: true

require_relative "symbols"

module Sidekiq
  module Oxide
    module Cron
      # An entry's `args`, built afresh for each push.
      class Arguments
        # sidekiq-cron writes a record as a hash with this one key.
        GLOBAL_ID = "_sc_globalid"

        # When the run that is being pushed was due.
        attr_writer :due

        def initialize(json, options)
          @json = json
          @date, @metadata, @symbolize = options.values_at("date_as_argument", "include_metadata", "symbolize_args")
          @keywords = options["keyword_argument"] && !@date && !@metadata
        end

        def plain = Symbols.as_text(values)

        # Of the last argument that the entry itself gives, before the date and the metadata.
        def last_position = JSON.parse(@json).size.then { _1 - 1 if _1.positive? }

        def records? = replace_records(JSON.parse(@json)) { nil } != JSON.parse(@json)

        # For an Active Job's class, which serializes them itself.
        def for_active_job(locate: true)
          list = locate ? replace_records(values) { |id| GlobalID::Locator.locate(id) } : values
          list << Hash.ruby2_keywords_hash(list.pop.deep_symbolize_keys) if keywords?(list)
          list.map { |value| symbolize?(value) ? value.transform_keys(&:to_sym) : value }
        end

        # As Active Job would have serialized them.
        def serialized
          list = values
          keywords = serialized_keywords(list.pop, "_aj_ruby2_keywords") if keywords?(list)
          Symbols.serialized([*serialized_list(list), *([keywords] if keywords)])
        end

        private

        def values
          list = Symbols.restored(JSON.parse(@json))
          list << Time.now.to_f if @date
          list << { "scheduled_at" => @due.to_f } if @metadata
          list
        end

        def serialized_list(list)
          list.map do |value|
            serialized = replace_records(value) { |id| { "_aj_globalid" => id } }
            symbolize?(value) ? serialized.merge("_aj_symbol_keys" => value.keys) : serialized
          end
        end

        def serialized_keywords(value, mark = "_aj_symbol_keys")
          return { "_aj_globalid" => value[GLOBAL_ID] } if record?(value)

          case value
          when Array then value.map { |item| serialized_keywords(item) }
          when Hash then value.transform_values { |item| serialized_keywords(item) }.merge(mark => value.keys)
          else value
          end
        end

        def keywords?(list) = @keywords && list.last.is_a?(Hash) && !record?(list.last)

        def symbolize?(value) = @symbolize && value.is_a?(Hash) && !record?(value) && !Hash.ruby2_keywords_hash?(value)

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
