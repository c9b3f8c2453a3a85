# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Finds what names a job in the first and last bytes of a payload that is too dangerous to parse.
    # Sidekiq writes the class before the arguments and the other keys after them, so the ends usually have them all.
    module PayloadEnds
      class << self
        # A hash like a job's, without its arguments.
        def fields(ends)
          text = ends.dup.force_encoding("UTF-8").scrub
          found = { "class" => strings(text, "class").first, "wrapped" => strings(text, "wrapped").first,
                    "jid" => strings(text, "jid").last, Tracking::KEY => waiters(text),
                    UniqueLock::KEY => strings(text, UniqueLock::KEY).last,
                    BatchMembership::KEY => strings(text, BatchMembership::KEY).last,
                    BatchMembership::CALLBACK => text[/"#{BatchMembership::CALLBACK}":true/o] }
          found.compact.merge("args" => [])
        end

        private

        def strings(text, key) = text.scan(/"#{key}":"([\w:-]{1,200})"/).flatten

        def waiters(text) = text[/"#{Tracking::KEY}":\[([^\]]*)\]/o, 1]&.scan(/"([^"]*)"/)&.flatten
      end
    end
    private_constant :PayloadEnds
  end
end
