# frozen_string_literal: true

require_relative "../core/service"
require_relative "address"
require_relative "delivery"
require_relative "seat"

module Sidekiq
  module Oxide
    module Outbox
      # Sends the rows that were left in one database, and measures them.
      #
      # Each pass begins at the first row, since a lower id can commit later.
      class Sweep
        INTERVAL = 1
        PAGE = 2000
        # A row belongs to the process that has committed it for this long.
        GRACE_MS = 1000
        # After this long, a row for another Redis seems to have no worker.
        STRANDED_MS = 300_000
        MOST_REPORTED = 100
        # A database that is busy for a moment is no news.
        FAILURES_TO_REPORT = 3

        def initialize(database, server)
          @database = database
          @server = server
          @seat = Seat.new(database, server.identity)
          @reported = Set.new
          @failures = 0
          @measured_at = -Float::INFINITY
          @stopped = Thread::Queue.new
          @service = Core::Service.new(:sweep) { round }
        end

        def stop
          @stopped.close
          @service.stop
        end

        def join
          return unless @service.join

          @database.disconnect
          @seat.leave
        end

        private

        def round
          attend
        rescue ::ActiveRecord::ActiveRecordError, ConfigurationError => e
          note_failure(e)
          @database.disconnect
          @seat.leave
        ensure
          @stopped.pop(timeout: INTERVAL)
        end

        # While Redis is away no worker has the seat, and each measures, so that the alert can fire.
        def attend
          @seat.take? ? pass : stand_by
          @failures = 0
        rescue *Delivery::REDIS_AWAY => e
          measure
          note_failure(e)
        end

        def stand_by
          @database.disconnect
          @server.process.note_outbox(@database.name, @database.key, nil, 0)
          @measured_at = -Float::INFINITY
        end

        def pass
          after = ""
          began = now_ms
          loop do
            read_at = Core::Clock.monotonic
            rows = @database.table.page(@database.connection, after, PAGE)
            send_page(rows.select { ours?(_1, began) }, read_at)
            measure
            break if rows.size < PAGE || @stopped.closed? || !@seat.take?

            after = rows.last.id
          end
        end

        # A row from a host whose clock is ahead does not wait for this one's to catch up.
        def ours?(row, now)
          age = now - row.created_ms
          return !age.between?(0, GRACE_MS) if Address.own?(row.redis)

          report(row.id, "it is for #{row.redis}, and no worker of that Redis has sent it") if age > STRANDED_MS
          false
        end

        def send_page(rows, read_at)
          delivery = Delivery.new(Address.own_pool, is_late: true)
          Delivery.groups(rows).each do |group|
            group = @database.table.load_bodies(@database.connection, group)
            break if Delivery.stale?(read_at) || @stopped.closed?

            delivery.secure(group)
          end
          delivery.delete(@database.table, @database.connection)
          delivery.refusals.each { |id, cause| report(id, cause) }
        end

        def report(id, cause)
          return unless @reported.size < MOST_REPORTED && @reported.add?(id)

          Core::Report.error(Error.new("row #{id} stays in the outbox of the database #{@database.name}: #{cause}"))
        end

        def measure
          return if Core::Clock.monotonic - @measured_at < Core::Setup.configuration.sample_interval

          @measured_at = Core::Clock.monotonic
          rows, oldest = @database.table.census(@database.connection)
          @server.process.note_outbox(@database.name, @database.key, rows, oldest ? (now_ms - oldest) / 1000.0 : 0)
        end

        def now_ms = ::Process.clock_gettime(::Process::CLOCK_REALTIME, :millisecond)

        # Once for each spell. The worker has its own word for an outage of Redis.
        def note_failure(error)
          return if ReliablePush::Outage.shown_by?(error) || (@failures += 1) != FAILURES_TO_REPORT

          Core::Report.error(Error.new("the outbox of the database #{@database.name} is not swept: #{error.message}"))
        end
      end
      private_constant :Sweep
    end
  end
end
