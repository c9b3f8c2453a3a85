# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Finds what names a job in the first and last bytes of a payload that is too dangerous to parse.
      # Sidekiq writes the class before the arguments and the other keys after them, so the ends usually have them all.
      module PayloadEnds
        class << self
          # A hash like a job's, without its arguments.
          def fields(ends)
            text = ends.dup.force_encoding("UTF-8").scrub
            found = { "class" => strings(text, "class").first, "wrapped" => strings(text, "wrapped").first,
                      "jid" => strings(text, "jid").last, JobWaiter::Tracking::KEY => waiters(text),
                      Unique::Lock::KEY => strings(text, Unique::Lock::KEY).last,
                      Batch::Membership::KEY => strings(text, Batch::Membership::KEY).last,
                      Batch::Membership::CALLBACK => text[/"#{Batch::Membership::CALLBACK}":true/o] }
            found.compact.merge("args" => [])
          end

          private

          def strings(text, key) = text.scan(/"#{key}":"([\w:-]{1,200})"/).flatten

          def waiters(text) = text[/"#{JobWaiter::Tracking::KEY}":\[([^\]]*)\]/o, 1]&.scan(/"([^"]*)"/)&.flatten
        end
      end
    end
  end
end
