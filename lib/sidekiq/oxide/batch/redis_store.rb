# frozen_string_literal: true

require_relative "../replicas"
require_relative "membership"
require_relative "redis_fill"
require_relative "staged_fill"
require_relative "stored_members"
require_relative "sweep"

module Sidekiq
  module Oxide
    class Batch
      # Reads and changes batches on Sidekiq's own connection, so that it follows `Sidekiq::Client.via`.
      module RedisStore
        INDEXES = { open: Native::Keys::OPEN_BATCHES, dead: Native::Keys::DEAD_BATCHES,
                    callbacks: Native::Keys::CALLBACK_FAILURES, described: Native::Keys::DESCRIBED_BATCHES }.freeze
        FIELDS = %w[created_at expires_at complete_at success_at death_at finish_at parent depth description tags linger
                    callback_queue total children invalidated deleted cancelled_at cancelled below].freeze
        # The scores of a job or a callback that has failed.
        RETRYING = 1
        DEAD = 2
        FAILURES = [Native::Keys::FAILED_ENDING, Native::Keys::CALLBACKS_ENDING].product([RETRYING, DEAD]).freeze
        PAGE = 500
        # Each of these jobs may be of another batch.
        PROGRESS_PAGE = 100
        CANCEL = Core::RedisScript.new("batch/cancel")
        EDIT = Core::RedisScript.new("batch/edit")
        REPORT = Core::RedisScript.new("batch/report")

        class << self
          def new_fill(root) = Outbox.transaction&.then { StagedFill.new(root, _1) } || RedisFill.new(root)

          def read(bid)
            values, *sizes = Sidekiq.redis do |redis|
              redis.multi do |all|
                all.call("HMGET", key(bid), *FIELDS)
                all.call("SCARD", key(bid, Native::Keys::UNRUN_ENDING))
                FAILURES.each { |ending, state| all.call("ZCOUNT", key(bid, ending), state, state) }
              end
            end
            with_counts(FIELDS.zip(values).to_h.compact, *sizes) if values.first
          end

          def failed_jids(bid, only_dead:)
            call("ZRANGEBYSCORE", key(bid, Native::Keys::FAILED_ENDING), only_dead ? DEAD : "-inf", "+inf")
          end

          def pending?(bid, jid)
            call("SISMEMBER", key(bid, Native::Keys::UNRUN_ENDING), jid) == 1 ||
              !call("ZSCORE", key(bid, Native::Keys::FAILED_ENDING), jid).nil?
          end

          def invalid?(bid, jid) = call("SISMEMBER", key(bid, Native::Keys::INVALID_ENDING), jid) == 1

          def update(bid, fields) = edit(bid, fields: fields.map { |name, value| { name:, value: } })

          def add_callback(bid, entry) = Replicas.write { edit(bid, callback: JSON.generate(entry)) } == 1

          def invalidate(bid, jids) = jids.each_slice(PAGE) { edit(bid, invalid_jids: _1) }

          def delete(bid) = edit(bid, deletes: true)

          def deleted?(bid) = call("HEXISTS", key(bid), "deleted") == 1

          def cancel(bid)
            has_more = Replicas.write { run(CANCEL, bid, bid:) } or return false
            has_more = CANCEL.call while has_more == 1
            Sweep.call { call("ZSCORE", Native::Keys::CANCELLED_BATCHES, bid) }
            true
          end

          # By "bid:jid", the kind and the state of each job and callback that it or a batch below it waits for.
          def open_members(bid, found = {})
            Sidekiq.redis do |redis|
              redis.sscan(key(bid, Native::Keys::UNRUN_ENDING), count: PAGE) { found["#{bid}:#{_1}"] = [:job, 0] }
            end
            { job: Native::Keys::FAILED_ENDING, callback: Native::Keys::CALLBACKS_ENDING }.each do |kind, ending|
              alive(bid, ending).each { |jid, state| found["#{bid}:#{jid}"] = [kind, state] }
            end
            alive(bid, Native::Keys::STEPS_ENDING).map(&:first).each { open_members(_1, found) }
            found
          end

          def each_stored_member(&) = StoredMembers.each(&)

          def note_progress(progress)
            members = progress.map { |kind, member, state| { kind:, member:, state: } }
            members.each_slice(PROGRESS_PAGE) { |page| REPORT.call(members: page) }
          end

          def over?(deadline) = Core::Clock.monotonic >= deadline

          def count(index) = call("ZCARD", INDEXES[index])

          # Newest first. It goes by score, so that batches which finish meanwhile make it skip no other.
          def each_bid(index, &)
            before = "+inf"
            while (page = call("ZREVRANGEBYSCORE", INDEXES[index], before, "-inf", "WITHSCORES", "LIMIT", 0, PAGE)).any?
              oldest = page.last.last
              (page.map(&:first) | call("ZRANGEBYSCORE", INDEXES[index], oldest, oldest)).each(&)
              before = "(#{oldest}"
            end
          end

          def run(script, bid, **)
            script.call(**)
          rescue RedisClient::CommandError => e
            case e.message
            when /\ANOSUCHBATCH/ then raise Batch::NoSuchBatch.of(bid), cause: nil
            when /\AIMMUTABLE/ then raise Batch::Immutable.of(bid), cause: nil
            when /\AFILLLOST/
              raise Error, "The jobs block of batch #{bid} was lost, or silent for a lease", cause: nil
            else raise
            end
          end

          private

          def key(bid, ending = "") = "#{Native::Keys::BATCH_PREFIX}#{bid}#{ending}"

          def with_counts(fields, unrun, retrying, dead, *callbacks)
            cancelled = fields["cancelled"].to_i
            own = [fields["total"].to_i, unrun, retrying, dead, cancelled, *callbacks]
            fields.merge("pending" => unrun + retrying + dead + cancelled, "failures" => retrying + dead,
                         "progress" => own.zip(fields["below"].to_s.split).map { |count, below| count + below.to_i })
          end

          # The members of one of its sorted sets that are not dead, with their states.
          def alive(bid, ending)
            scored = Sidekiq.redis { _1.zscan(key(bid, ending), count: PAGE).to_a }
            scored.filter_map { |name, state| [name, state.to_i] if state.to_i < DEAD }
          end

          def edit(bid, **) = run(EDIT, bid, bid:, **)

          def call(*command) = Sidekiq.redis { |redis| redis.call(*command) }
        end
      end
    end
  end
end
