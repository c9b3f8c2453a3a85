# frozen_string_literal: true

require_relative "../reliable_push/outage"
require_relative "../replicas"
require_relative "table"

module Sidekiq
  module Oxide
    module Outbox
      # Rows on their way to one Redis. Any number of processes may send the same row: Redis keeps a key for it,
      # which is written in the same script as its jobs.
      # @api private
      class Delivery
        BYTES_PER_SCRIPT = 256_000
        # Seconds that Redis keeps that key: while the row may exist, and then for a script that is still on its way.
        LONG_LIFE = 30 * 86_400
        SHORT_LIFE = 300
        # So rows that were read or written longer ago than this are not sent, and must be read again.
        FRESH_FOR = 60
        SHORTEN = Core::RedisScript.new("outbox/shorten")
        # What says nothing about a row, so that trying again later may work.
        REDIS_AWAY = [*REDIS_ERRORS, RedisError].freeze
        REFUSES_ALL = /(\A|: -)(OOM|MISCONF|NOAUTH|WRONGPASS|NOPERM) /

        # By a row's `kind`, the class that knows it:
        #
        #   bodies(staged)             Returns the bodies of the rows for these instances.
        #   rows_per_script
        #   deliver(rows, delivery)    Is safe to repeat.
        #   sent_key(row)              Returns the key that Redis needs no more once the row has gone, if any.
        def self.kinds = @kinds ||= {}

        def self.stale?(since) = Core::Clock.monotonic - since > FRESH_FOR

        # Slices of the rows, in their order, each for one script.
        def self.groups(rows)
          return [rows] if rows.size == 1

          rows.chunk(&:kind).flat_map do |kind, alike|
            Slices.of(alike, BYTES_PER_SCRIPT, kinds[kind]&.rows_per_script || 1, &:bytes)
          end
        end

        # A row stays for a while after it has been sent. Only one with pushes has a key that says so.
        def self.unsent(rows, redis)
          marks = rows.empty? ? [] : redis.call("MGET", *rows.map(&:sent_key))
          rows.zip(marks).filter_map { |row, mark| row unless mark }
        end

        # By jid, the job that stands in for each that was dropped; and by id, why a row was not sent.
        attr_reader :twins, :refusals

        # A late one does not follow the commit at once, so nobody waits to hear which jobs were dropped.
        def initialize(pool, is_late:)
          @pool = pool
          @is_late = is_late
          @twins = {}
          @refusals = {}
          @safe = []
        end

        def late? = @is_late

        def refuse(row, cause) = @refusals[row.id] = cause

        def write(rows) = Delivery.groups(rows).each { write_group(_1) }

        # Also waits for the replicas, after which the rows may go.
        def secure(rows)
          Delivery.groups(rows).each do |group|
            Replicas.write(@pool) { write_group(group) }
            sent = group.reject { @refusals.key?(_1.id) }
            @safe.concat(sent.map { [Row.new(_1.id), Delivery.kinds[_1.kind].sent_key(_1)] })
          end
        end

        # Deletes exactly the rows that `secure` has sent.
        def delete(table, connection)
          return if @safe.empty?

          rows, sent_keys = @safe.slice!(0..).transpose
          table.delete(connection, rows)
          @pool.with { SHORTEN.call_on(_1, life: SHORT_LIFE, sent_keys: sent_keys.compact) }
        end

        private

        def write_group(rows)
          kind = Delivery.kinds[rows.first.kind]
          known, newer = rows.partition { kind && _1.format <= Table::FORMAT }
          newer.each { refuse(_1, "it is of a format that this version does not know") }
          Sidekiq::Client.via(@pool) { kind.deliver(known, self) } if known.any?
        rescue RedisClient::CommandError => e
          raise if ReliablePush::Outage.shown_by?(e) || REFUSES_ALL.match?(e.message.b)

          known.each { refuse(_1, e.message) }
        rescue JSON::ParserError, ArgumentError, TypeError, NoMethodError => e
          # Its message may quote a job's arguments.
          known.each { refuse(_1, "it cannot be read (#{e.class})") }
        end
      end
    end
  end
end
