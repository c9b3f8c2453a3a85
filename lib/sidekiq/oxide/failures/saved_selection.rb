# frozen_string_literal: true

require "digest"

module Sidekiq
  module Oxide
    module Failures
      # A selection that waits in Redis between a question and its answer, which may reach another process.
      # It is acted on once. Whoever sends the answer again, as by a double click, gets the report of the first.
      class SavedSelection
        SAVE = Core::RedisScript.new("failures/save")
        TAKE = Core::RedisScript.new("failures/take")
        LIFE = 3600
        MOST_KEPT = 20
        MARK = "jobs:"
        PAUSE = 0.1

        # `names` are all that the question and its answer must agree on, with a random part.
        def initialize(*names)
          @token = Digest::SHA256.hexdigest(JSON.generate(names.map(&:scrub)))[0, 32]
        end

        def save(selection) = write(MARK.b + selection.dump)

        def report(messages) = write(JSON.generate(messages))

        # The Selection, for the first caller. A later one waits until the deadline for the report, and gets that or
        # :busy. Nil if it has expired.
        def take(deadline)
          while (value = TAKE.call(token: @token, mark: MARK))&.empty?
            return :busy if Core::Clock.monotonic > deadline

            sleep PAUSE
          end
          value && (value.b.start_with?(MARK) ? Selection.load(value.b.delete_prefix(MARK)) : JSON.parse(value))
        end

        private

        def write(value) = SAVE.call(token: @token, value:, seconds: LIFE, most: MOST_KEPT)
      end
    end
  end
end
