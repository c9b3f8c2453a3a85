# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Configuration
      # Reads a setting's value, whether Ruby code or a variable's text gave it. Each reader gives nil for a wrong one.
      module Readers
        BOOLEANS = { "true" => true, "yes" => true, "on" => true, "1" => true,
                     "false" => false, "no" => false, "off" => false, "0" => false }.freeze
        HOST = /\A([\w.-]+|\[?[\h.]*:[\h.]*:[\h:.]*\]?)\z/
        private_constant :BOOLEANS, :HOST

        private

        def boolean(value) = BOOLEANS[value.to_s.downcase]

        def choice(choices, value) = choices.find { |choice| choice.name.casecmp?(value.to_s) }

        def whole(range, value)
          Integer(value.to_s, 10, exception: false).then { |number| number if range.cover?(number) }
        end

        def seconds(range, value)
          whole(range, value) || Float(value.to_s, exception: false).then { |number| number if range.cover?(number) }
        end

        def ports(value)
          text = (value.is_a?(Range) && [value.begin, value.end].all?(Integer) ? value.minmax.join("-") : value.to_s)
          first, last = text.split(/-|\.\./, 2).map { |port| whole(1..65_535, port) || (return nil) }
          last ? (first..last if first <= last) : first
        end

        def host(value) = (value.delete("[]") if value.is_a?(String) && value.match?(HOST))

        def path(value) = (File.path(value) if value.respond_to?(:to_path) || (value.is_a?(String) && !value.empty?))
      end
      private_constant :Readers
    end
  end
end
