# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cron
      # An entry's arguments are kept as JSON, which has no Symbol. sidekiq-scheduler gives an Active Job one as it is.
      module Symbols
        MARK = "_oxide_symbol"

        class << self
          def marked(value) = map(value) { |item| item.is_a?(Symbol) ? { MARK => item.name } : item }

          def restored(value) = map(value) { |item| mark?(item) ? item[MARK].to_sym : item }

          def as_text(value) = map(value) { |item| item.is_a?(Symbol) ? item.name : item }

          # As Active Job writes them.
          def serialized(value)
            map(value) do |item|
              next item unless item.is_a?(Symbol)

              { "_aj_serialized" => "ActiveJob::Serializers::SymbolSerializer", "value" => item.name }
            end
          end

          private

          def mark?(value) = value.is_a?(Hash) && value.keys == [MARK]

          def map(value, &leaf)
            return value.map { |item| map(item, &leaf) } if value.is_a?(Array)

            value.is_a?(Hash) && !mark?(value) ? value.transform_values { |item| map(item, &leaf) } : yield(value)
          end
        end
      end
    end
  end
end
