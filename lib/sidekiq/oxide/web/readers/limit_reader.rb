# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Readers
        # The jobs that wait and run under limits and fair keys, by key. docs/redis.md describes the wait lists.
        class LimitReader
          # Past this many wait lists, the counts are of a random sample.
          MOST_LISTS = 5000

          # One wait list's jobs: those that wait in it, or one that has come from it and runs.
          Jobs = Data.define(:queue, :list, :waiting, :running) do
            def fair_key = list[/\A[^|]*/]

            def semaphore_ids = list.split("|").drop(1)
          end

          # A limit for one key. Its id is "<name>/<period in ms>", and "/<key>" if it has one.
          Semaphore = Data.define(:id, :queue, :waiting, :running) do
            def name = id.split("/").first

            def limit_id = id[%r{\A[^/]+/\d+/?}]

            # Nil for a limit on concurrency.
            def period = (id.split("/")[1].to_i / 1000.0).nonzero?

            def key = id.split("/")[2]
          end

          Share = Data.define(:queue, :key, :waiting, :running)
          # The jobs of a queue that have no keys yet: those that workers have set aside, and the queue's own.
          Unsorted = Data.define(:queue, :jobs)
          Use = Data.define(:taken, :slots)

          def sampled? = list_counts.values.sum > MOST_LISTS

          # The busiest first.
          def semaphores
            @semaphores ||= begin
              by_id = jobs.flat_map { |some| some.semaphore_ids.product([some]) }.group_by(&:first)
              busiest_first(by_id.map { |id, pairs| Semaphore.new(id, pairs[0][1].queue, *totals(pairs.map(&:last))) })
            end
          end

          # The busiest first.
          def shares
            keyed = jobs.select { fair?(_1) }
            by_key = keyed.group_by { [_1.queue, _1.fair_key] }
            busiest_first(by_key.map { |names, some| Share.new(*names, *totals(some)) })
          end

          # Only a worker with a free thread reads on in a queue, so a busy one's tenants may all be among these.
          def unsorted
            queues = list_counts.keys
            keys = queues.flat_map { [Native::Keys::UNCLASSIFIED_PREFIX + _1, Native::Keys::QUEUE_PREFIX + _1] }
            counts = pipeline(keys) { ["LLEN", _1] }.each_slice(2).map(&:sum)
            queues.zip(counts).filter_map { |queue, count| Unsorted.new(queue, count) if count.positive? }
          end

          # What the key of a Semaphore or a Share stands for. An encrypted job's stays a digest.
          def text_of(row) = (texts[[row.queue, row.key]] if row.key.start_with?("#")) || row.key

          # Each semaphore's Use. A rate's slots stay taken after their jobs end, until they lapse by Redis's clock.
          def uses(semaphores)
            now = redis_milliseconds
            taken = pipeline(semaphores) { ["ZCOUNT", "#{Native::Keys::SLOTS_PREFIX}#{_1.id}", "(#{now}", "+inf"] }
            heads = pipeline(semaphores) { ["HEXISTS", Native::Keys::HEADS, "#{Limits::Order::LINE}#{_1.id}"] }
            semaphores.zip(taken.zip(heads).map(&:sum), sizes(semaphores)).to_h { |one, *use| [one, Use.new(*use)] }
          end

          private

          def jobs = @jobs ||= waiting_jobs + running_jobs + running_heads

          # Jobs that only have a limit wait under the nil key too.
          def fair?(some)
            return texts.key?([some.queue, some.fair_key]) if some.fair_key == Limits::KeyText::NONE

            !some.fair_key.match?(/\A[?~]\z/)
          end

          def sizes(semaphores)
            of_limits = pipeline(semaphores) do |semaphore|
              ["HGET", "#{Native::Keys::WAIT_STATE_PREFIX}#{semaphore.queue}", "size:#{semaphore.limit_id}"]
            end
            of_keys = pipeline(semaphores) { note(_1.queue, "size:#{_1.id}") }
            of_limits.zip(of_keys).map { |size, own| size.to_i.nonzero? || own&.to_i }
          end

          # By queue and key, for the keys that are digests or nil.
          def texts
            @texts ||= begin
              wanted = jobs.flat_map { [_1.queue].product(_1.list.scan(/\A\*|#\h+/)) }.uniq
              wanted.zip(pipeline(wanted) { |queue, key| note(queue, "text:#{key}") }).to_h.compact
            end
          end

          def note(queue, field) = ["HGET", "#{Native::Keys::KEY_NOTES_PREFIX}#{queue}", field]

          # An ordered key's running job has no slot that would show it.
          def running_heads
            return [] if Sidekiq.redis { _1.call("EXISTS", Native::Keys::HEADS) }.zero?

            Limits::Order::WaitingKey.running.map { |line, queue| Jobs.new(queue, line, 0, 1) }
          end

          def totals(jobs) = [jobs.sum(&:waiting), jobs.sum(&:running)]

          def busiest_first(rows) = rows.sort_by { [-_1.waiting, -_1.running, _1.key.to_s] }

          def list_counts
            @list_counts ||= begin
              queues = Limits::WaitingJobs.queues
              queues.zip(pipeline(queues) { ["SCARD", "#{Native::Keys::WAIT_LISTS_PREFIX}#{_1}"] }).to_h
            end
          end

          def waiting_jobs
            total = [list_counts.values.sum, 1].max
            samples = pipeline(list_counts) do |queue, count|
              ["SRANDMEMBER", "#{Native::Keys::WAIT_LISTS_PREFIX}#{queue}", (count * MOST_LISTS).ceildiv(total)]
            end
            lists = list_counts.keys.zip(samples).flat_map { |queue, names| [queue].product(names) }
            lengths = pipeline(lists) { |queue, list| ["LLEN", "#{Native::Keys::WAIT_LIST_PREFIX}#{list}@#{queue}"] }
            lists.zip(lengths).map { |(queue, list), length| Jobs.new(queue, list, length, 0) }
          end

          def running_jobs
            holders = Sidekiq.redis { _1.call("SMEMBERS", Native::Keys::GRANT_OWNERS) }
            holds = pipeline(holders) { ["HGETALL", "#{Native::Keys::GRANTS_PREFIX}#{_1}"] }.flat_map(&:to_a)
            holds.map { |field, list| Jobs.new(field.scrub.split(":", 3).last, list, 0, 1) }
          end

          def redis_milliseconds
            seconds, microseconds = Sidekiq.redis { _1.call("TIME") }.map(&:to_i)
            (seconds * 1000) + (microseconds / 1000)
          end

          # The replies to the block's command for each item, in one round trip.
          def pipeline(items, &) = QueuedJobs.pipelined(items.map(&))
        end
      end
    end
  end
end
