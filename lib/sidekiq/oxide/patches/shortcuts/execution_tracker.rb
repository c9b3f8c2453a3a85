# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Shortcuts
      # Feeds the Web UI's Metrics page. A job only adds to its class's tally, which Sidekiq gets at each flush.
      module ExecutionTracker
        Tally = Struct.new(:processed, :failed, :milliseconds, :buckets)
        BOUNDS = Metrics::Histogram::BUCKET_INTERVALS

        def track(_queue, job_class)
          began = milliseconds
          yield
        rescue Exception => e # rubocop:disable Lint/RescueException -- Every outcome is counted, and raised on.
          raise
        ensure
          tally(job_class, (milliseconds - began if !e || e.is_a?(JobRetry::Skip))) if began
        end

        def flush(...)
          @lock.synchronize do
            @tallies&.each { |job_class, tally| hand_over(job_class, tally) }
            @tallies = nil
          end
          super
        end

        private

        def milliseconds = ::Process.clock_gettime(::Process::CLOCK_MONOTONIC, :millisecond)

        # A failure has no time.
        def tally(job_class, time)
          @lock.synchronize do
            tally = (@tallies ||= {})[job_class] ||= Tally.new(0, 0, 0, Array.new(BOUNDS.size, 0))
            tally.processed += 1
            next tally.failed += 1 unless time

            tally.milliseconds += time
            tally.buckets[time < BOUNDS[0] ? 0 : BOUNDS.index { |bound| time < bound }] += 1
          end
        end

        def hand_over(job_class, tally)
          timed = tally.processed > tally.failed
          amounts = { "p" => tally.processed, "f" => tally.failed.nonzero?, "ms" => (tally.milliseconds if timed) }
          amounts.compact.each do |key, amount|
            @jobs["#{job_class}|#{key}"] += amount
            @totals[key] += amount
          end
          return unless timed

          @grams[job_class].buckets.zip(tally.buckets) do |counter, count|
            counter.instance_variable_set(:@value, counter.value + count)
          end
        end
      end
    end
  end
end
