# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Finds what names a job in the first and last bytes of a payload that is too dangerous to parse.
      # Sidekiq writes the class before the arguments and the other keys after them, so the ends usually have them all.
      module PayloadEnds
        TEXT = %r{"[\w :;=.|/~*#!-]{1,1000}"}
        VALUE = /#{TEXT}|\[#{TEXT}(?:,#{TEXT})*\]|true/

        class << self
          # A hash like a job's, without its arguments, but with what the features need to end it.
          def fields(ends)
            text = ends.dup.force_encoding("UTF-8").scrub
            before = %w[class wrapped].to_h { [_1, values(text, _1, TEXT).first] }
            ties = (Features.with(:on_end) & Features.with(:job_fields)).flat_map(&:job_fields)
            after = ["jid", *ties].to_h { [_1, values(text, _1, _1 == "jid" ? TEXT : VALUE).last] }
            before.merge(after).compact.merge("args" => [])
          end

          private

          def values(text, key, pattern) = text.scan(/"#{key}":(#{pattern})/).map { |(json)| JSON.parse(json) }
        end
      end
    end
  end
end
