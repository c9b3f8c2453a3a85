# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Limits
      module Order
        # How long an ordered job whose key block raises is tried again before it fails.
        #
        # A job without a key is in no line, so once it has failed, later jobs of its key overtake it. Until then every
        # later ordered job of its queue waits, which is why one of these serves a queue.
        class Patience
          # By name, as each driver has errors of its own.
          OUTAGE = /Connect|Timeout|MaxRuntimeExceeded|SocketError|EOFError|Errno::E(CONN|HOST|NET|PIPE|TIMEDOUT)/
          # In seconds. Another error may pass too, as when the job has come before its record's commit.
          LONGEST = { outage: 120, other: 2 }.freeze
          # After a wait in vain there is none for this many times as long, so that bad jobs cannot stall the queue.
          REST = 10
          PAUSES = 0.05..1

          def initialize
            @rests_until = Hash.new(0)
          end

          # The seconds before the next try, or nil if the job is to fail.
          def pause(jid, error, now = Core::Clock.monotonic)
            kind = outage?(error) ? :outage : :other
            return if now < @rests_until[kind]

            @since = now unless @since && @jid == jid
            @jid = jid
            return ((now - @since) / 2).clamp(PAUSES) if now - @since < LONGEST[kind]

            @rests_until[kind] = now + (LONGEST[kind] * REST)
            @since = nil
          end

          private

          def outage?(error)
            error.class.ancestors.grep(Class).any? { OUTAGE.match?(_1.name) } || (error.cause && outage?(error.cause))
          end
        end
      end
    end
  end
end
