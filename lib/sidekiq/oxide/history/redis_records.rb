# frozen_string_literal: true

require_relative "record"

module Sidekiq
  module Oxide
    module History
      # The records in the Redis that Sidekiq's API would use, whatever this process's own setting is.
      module RedisRecords
        class << self
          def kept? = Sidekiq.redis { _1.call("EXISTS", Native::Keys::HISTORY) } == 1

          # Yields those that may match, about the newest first. The query is `{id:}`, or `{terms:}` with groups of
          # values, of which a record must have one each.
          def each(query)
            return unless kept?

            reading = Native::HistoryReading.new(JSON.generate(query))
            while (lines = Core::Instance.current.with_pool_via { reading.next_lines(_1) })
              lines.each { |line| Record.parse(line)&.then { yield _1 } }
            end
          end

          def forgotten?(id)
            reading = Native::HistoryReading.new(JSON.generate({ id: }))
            kept? && Core::Instance.current.with_pool_via { reading.forgotten?(_1) }
          end

          # When jobs last ended without any record, or nil.
          def missed_at
            milliseconds = Sidekiq.redis { _1.call("HGET", Native::Keys::HISTORY, "missed") }.to_i
            Time.at(milliseconds / 1000) if milliseconds.positive?
          end

          # A job that runs inline was never in Redis.
          def note_inline(_job, _outcome, _error) = nil
        end
      end
    end
  end
end
