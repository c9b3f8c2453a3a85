# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      # Values as a sentence or a cell shows them.
      module Wording
        LONGEST_NAME = 120

        module_function

        def value(value) = value.is_a?(Integer) ? Core::Readable.number(value) : shorten(value)

        # Most jobs take far less than a second.
        def fine_duration(seconds)
          milliseconds = (seconds * 1000).round(2)
          milliseconds < 999 ? "#{format("%.3g", milliseconds)} ms" : Core::Readable.duration(seconds)
        end

        def bytes(count) = count.abs < 1 << 20 ? "#{number_of(count, 1 << 10)} kB" : "#{number_of(count, 1 << 20)} MB"

        def number_of(count, unit) = Core::Readable.number(count.fdiv(unit).round)

        def percentage(part, whole) = "#{whole.positive? ? (part * 100.0 / whole).round : 0}%"

        def shorten(text, longest = LONGEST_NAME)
          text = String.new(text.to_s, encoding: "UTF-8").scrub
          text.size > longest ? "#{text[0, longest]}…" : text
        end
      end
    end
  end
end
