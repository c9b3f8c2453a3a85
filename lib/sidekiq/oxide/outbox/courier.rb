# frozen_string_literal: true

require_relative "delivery"
require_relative "delayed_ack"
require_relative "earlier_rows"

module Sidekiq
  module Oxide
    module Outbox
      # Sends the rows that this process has committed, and then deletes them.
      #
      # The committing thread only sends. A thread that lives while there is work sends again, waits for the replicas
      # and deletes, for many commits at once. Whatever fails here is left to the workers' sweep, so nothing is raised.
      class Courier
        # One transaction's rows for one Redis. `database` and `pool` are connection pools.
        Parcel = Struct.new(:table, :database, :pool, :rows, :began, :is_ordered) do
          def bytes = rows.sum(&:bytes)

          def stale? = Delivery.stale?(began)
        end

        GATHER_FOR = 0.1
        RETRY_AFTER = 0.25
        EXIT_WAIT = 1
        MOST_BYTES = 16 << 20
        ROWS_PER_DELETE = 2000
        # After a send that failed slowly, commits leave Redis alone for this many times as long, up to a limit.
        REST_FACTOR = 10
        LONGEST_REST = 10

        def self.current = Core::Instance.current.state_of(self) { new }

        def initialize
          @lock = Mutex.new
          @parcels = []
          @bytes = 0
          # By pool, while its Redis is away.
          @rests = {}.compare_by_identity
          pid = ::Process.pid
          at_exit { @thread&.join(EXIT_WAIT) if pid == ::Process.pid }
        end

        # Returns the twins of the jobs that were dropped.
        def take(parcel, connection, delays_ack:)
          delivery = Delivery.new(parcel.pool, is_late: false)
          is_sent = !parcel.stale? && !resting?(parcel.pool) && send_now(parcel, delivery, connection)
          execution = Core::Execution.current&.fetched_execution if delays_ack
          execution&.attach(DelayedAck)&.note(parcel)
          if shared?(connection)
            finish([parcel]) { _1.call(connection) } if is_sent
          elsif is_sent || !parcel.is_ordered
            keep([parcel])
          end
          delivery.twins
        end

        private

        # An ordered parcel that does not go now is left to the sweep, which alone sees other processes' rows.
        def send_now(parcel, delivery, connection)
          may_go = !parcel.is_ordered
          try(parcel.pool) do
            may_go ||= EarlierRows.send_before(parcel, connection)
            delivery.write(parcel.rows) if may_go
          end && may_go
        end

        # A second writer would make SQLite refuse the app's own, and a test's rows exist only on its connection.
        def shared?(connection) = Table.sqlite?(connection) || connection.transaction_open?

        def resting?(pool) = @rests.fetch(pool, 0) > Core::Clock.monotonic

        # Whether the block got through.
        def try(pool)
          began = Core::Clock.monotonic
          yield
          @rests.delete(pool)
          true
        rescue StandardError => e
          Core::Report.warn("committed jobs wait in the outbox: #{e.message}") unless @rests.key?(pool)
          now = Core::Clock.monotonic
          @rests[pool] = now + [(now - began) * REST_FACTOR, LONGEST_REST].min
          false
        end

        def keep(parcels)
          @lock.synchronize do
            parcels.each do |parcel|
              next if parcel.stale? || @bytes > MOST_BYTES

              @parcels << parcel
              @bytes += parcel.bytes
            end
            @thread = Core::Inheritance.none { Thread.new { run } } unless @thread&.alive? || @parcels.empty?
          end
        rescue ThreadError
          # The process is exiting, or can start no more threads.
        end

        def run
          Thread.current.name = "sidekiq.oxide-outbox"
          # Or Puma would warn of this thread before it forks.
          Thread.current.thread_variable_set(:fork_safe, true)
          # A thread inherits its creator's interrupt mask, under which it could not be ended at exit.
          Thread.handle_interrupt(Object => :immediate) { nil while round }
        end

        def round
          sleep GATHER_FOR
          parcels = next_parcels or return false
          slices = parcels.group_by { [_1.database, _1.pool] }.values.flat_map { _1.each_slice(ROWS_PER_DELETE).to_a }
          unsent = slices.reject { |alike| finish(alike) { alike.first.database.with_connection(&_1) } }.flatten
          sleep RETRY_AFTER if unsent.any?
          keep(unsent)
          true
        end

        def next_parcels
          @lock.synchronize do
            @bytes = 0
            @parcels.any? ? @parcels.slice!(0..) : @thread = nil
          end
        end

        # The block calls its argument with a connection. False if Redis was away.
        def finish(parcels)
          table, _, pool = *parcels.first
          delivery = Delivery.new(pool, is_late: true)
          return false unless try(pool) { delivery.secure(parcels.reject(&:stale?).flat_map(&:rows)) }

          yield ->(connection) { delivery.delete(table, connection) }
          true
        rescue StandardError => e
          Sidekiq.logger.debug { "sidekiq-oxide: a worker will delete the outbox's sent rows: #{e.class}" }
          true
        end
      end
      private_constant :Courier
    end
  end
end
