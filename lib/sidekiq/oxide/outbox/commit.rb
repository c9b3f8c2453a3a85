# frozen_string_literal: true

require "securerandom"

require_relative "address"
require_relative "courier"
require_relative "savepoint"
require_relative "table"

module Sidekiq
  module Oxide
    module Outbox
      # What one transaction has staged. It is inserted just before the COMMIT, and sent just after it.
      #
      # What is staged is an instance of one of `Delivery.kinds`, with these methods:
      #
      #   pool                Its Redis.
      #   pushed              Its jobs, of which at least their classes are kept.
      #   key                 Of two with the same, the later gets `follow(earlier)`.
      #   delays_ack?         Whether the job that has staged it must not end before Redis has it.
      #   note_sent(twins)    The transaction has committed.
      #
      # @api private
      class Commit
        # The transaction keeps its Commit alive.
        @by_transaction = ObjectSpace::WeakMap.new

        class << self
          def stage(transaction, staged)
            # A missing table is named at the push.
            Table.of(transaction.connection)
            Savepoint.before_commit(transaction) { of(_1).add(staged) }
          end

          private

          def of(transaction) = @by_transaction[transaction] ||= new(transaction)
        end

        def initialize(transaction)
          @transaction = transaction
          @connection = transaction.connection
          @table = Table.of(@connection)
          @uninserted = []
          @latest = {}
          @inserted = []
          @rows = {}.compare_by_identity
          @count = 0
          # One thread can commit twice in a millisecond, and rows are sent in the order of their ids.
          @created_ms, micros = ::Process.clock_gettime(::Process::CLOCK_REALTIME, :microsecond).divmod(1000)
          @id = "#{Row.id_at(@created_ms)}#{format("%04x", micros)}#{SecureRandom.hex(8)}"
          @began = Core::Clock.monotonic
          go_first
        end

        # Rails is running the callbacks, and comes to a new one after the others.
        def add(staged)
          @transaction.before_commit { insert } if @uninserted.empty?
          @latest[staged.key]&.then { staged.follow(_1) }
          @uninserted << (@latest[staged.key] = staged)
        end

        # Rails calls these on each record of a transaction.
        def trigger_transactional_callbacks? = false

        def rolledback!(**) = nil

        def committed!(**)
          twins = {}
          is_ordered = EarlierRows.matter_to?(@inserted.flat_map(&:pushed))
          @rows.each do |pool, rows|
            parcel = Courier::Parcel.new(@table, @connection.pool, pool, rows, @began, is_ordered)
            twins.update(Courier.current.take(parcel, @connection, delays_ack: @inserted.any?(&:delays_ack?)))
          end
          @inserted.each { _1.note_sent(twins) }
        end

        private

        # As the first record, it is ahead of the app's `after_commit` callbacks, which may push, be slow or raise.
        def go_first
          @transaction.add_record(self)
          records = @transaction.records
          records.unshift(records.delete_at(records.rindex { _1.equal?(self) }))
        end

        def insert
          staged = @uninserted.slice!(0..)
          @latest.clear
          rows = staged.chunk { [_1.class, _1.pool] }.flat_map do |(kind, pool), alike|
            redis = Address.of(pool)
            kind.bodies(alike).map { row(kind, redis, _1) }.tap { (@rows[pool] ||= []).concat(_1) }
          end
          allowing_writes { @table.insert(@connection, rows) }
          @inserted.concat(staged)
        end

        # Code that may not write to the database may still push.
        def allowing_writes(&)
          return yield unless @connection.preventing_writes?

          ::ActiveRecord::Base.connected_to(role: ::ActiveRecord.writing_role, prevent_writes: false, &)
        end

        # A transaction's ids differ only in their end, so its rows are read together and in order.
        def row(kind, redis, body)
          id = "#{@id}#{(@count += 1).to_s(16).rjust(8, "0")}"
          Row.new(id, Table::FORMAT, kind::KIND, redis, @created_ms, body.bytesize, body)
        end
      end
    end
  end
end
