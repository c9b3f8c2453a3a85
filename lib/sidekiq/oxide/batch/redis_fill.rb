# frozen_string_literal: true

require_relative "../replicas"

module Sidekiq
  module Oxide
    class Batch
      # Takes the parts of an outermost `jobs` block to Redis. `src/features/batch/lua/fill.lua` is the other side.
      class RedisFill
        SCRIPT = Core::RedisScript.new("batch/send_fill")
        RENEWALS_PER_LEASE = 4

        # The jids that were dropped as duplicates, where the block returns a list.
        attr_reader :dropped, :lock
        attr_writer :has_gap

        def initialize(root)
          @lock = ::Monitor.new
          @pool = Sidekiq.redis_pool
          @lease = Core::Setup.configuration.lease
          @request = { id: SecureRandom.hex(12), root: root.bid, reopens: root.stored?, lease: (@lease * 1000).ceil,
                       caller: Membership.current&.first }.compact
          @parts_sent = 0
          @unstarted = []
          @dropped = []
        end

        def part_for(bid, push)
          Core::PushScope.refuse_other_redis(JobsBlock::METHOD, push.pool, @pool)
          FillPart.new.add(bid, push.jobs).tap { push.deliver(_1) }
        end

        # Starts these jobs now, and keeps the batches open for more.
        def stream(parts)
          had_gap = @has_gap
          # If this raises and the block goes on, the parts are gone.
          @has_gap = true
          parts.each { |part| apply_staged(send_parts([part], starts: true)) }
          @has_gap = had_gap
          keep_alive unless @stop_renewing
        end

        def finish(parts)
          refuse_gap
          stream(parts) if @stop_renewing
          reply = @stop_renewing ? send_parts([], seals: true) : send_parts(parts, starts: true, seals: true)
          @stop_renewing&.close
          apply_sealed(reply)
        end

        def abandon
          @stop_renewing&.close
          request(abandons: true) if @parts_sent.positive?
        rescue Error, *REDIS_ERRORS
          # A worker finds the fill silent a lease from now. The error that ended the block is the one to raise.
        end

        private

        def refuse_gap
          raise Error, "Batch #{@request[:root]} lacks jobs: an error was rescued after a flush" if @has_gap
        end

        # The last request has the flags, and its reply is returned once the replicas have them all. What is left to do
        # then is safe in a failover, as a worker carries on any fill that has started.
        def send_parts(parts, **flags)
          *earlier, last = parts.map { arguments_of(_1) }
          Replicas.write(@pool) do
            earlier.each { request(**_1) }
            request(**last.to_h, **flags)
          end
        end

        def arguments_of(part)
          members = part.jobs.map { |bid, jobs| [bid, jobs.map { _1["at"].to_f }.max, jobs.map { _1["jid"].to_s }] }
          openings = JSON.generate(part.definitions.map(&:opening))
          writes = Core::Push::Recording.arguments(part.writes.slice!(0..))
          @parts_sent += 1
          @unstarted << part
          { parts: @parts_sent, openings:, members: JSON.generate(members), writes: }
        end

        def apply_staged(reply)
          owners = {}
          loop do
            has_more, duplicates = reply
            owners.update(duplicates.to_h)
            break if has_more.zero?

            reply = request
          end
        ensure
          @dropped.concat(owners.keys) unless @stop_renewing
          @unstarted.slice!(0..).each { |part| part.note_written(owners) }
        end

        # The batch has started, so an error would only have the app make it a second time.
        def apply_sealed(reply)
          apply_staged(reply)
        rescue *REDIS_ERRORS => e
          Core::Report.warn("batch #{@request[:root]} is in Redis, and a worker will queue the rest of " \
                            "its jobs: #{e.message}")
        end

        def keep_alive
          @stop_renewing = Thread::Queue.new
          Thread.new do
            Thread.current.name = "sidekiq.oxide-fill"
            renew until @stop_renewing.pop(timeout: @lease.fdiv(RENEWALS_PER_LEASE)) || @stop_renewing.closed?
          end
        end

        def renew
          request(only_renews: true, parts: 0)
        rescue Error, *REDIS_ERRORS
          # The block's next flush meets the same error, unless it has passed.
        end

        def request(**given)
          arguments = { **@request, parts: @parts_sent, **given }
          Sidekiq::Client.via(@pool) { RedisStore.run(SCRIPT, @request[:root], **arguments) }
        end
      end
      private_constant :RedisFill
    end
  end
end
