# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Patches
        module Shortcuts
          # Feeds the Web UI's Metrics page. A job only adds to its class's tally, which Sidekiq gets at each flush.
          module ExecutionTracker
            Tally = Struct.new(:processed, :failed, :milliseconds, :buckets)
            BOUNDS = Metrics::Histogram::BUCKET_INTERVALS

            # Like Sidekiq's, it returns a number whatever the chain did, which `perform_inline` takes for success.
            def track(_queue, job_class)
              began = milliseconds
              yield
              time = milliseconds - began
            rescue Sidekiq::JobRetry::Skip
              time = milliseconds - began
              raise
            ensure
              tally(job_class, time) if began
            end

            def flush(...)
              @lock.synchronize do
                @tallies&.each { |job_class, tally| add_to_sidekiq(job_class, tally) }
                @tallies = nil
              end
              super
            end

            private

            def milliseconds = ::Process.clock_gettime(::Process::CLOCK_MONOTONIC, :millisecond)

            # Sidekiq counts a failure, but does not time it.
            def tally(job_class, time)
              @lock.synchronize do
                tally = (@tallies ||= {})[job_class] ||= Tally.new(0, 0, 0, Array.new(BOUNDS.size, 0))
                tally.processed += 1
                next tally.failed += 1 unless time

                tally.milliseconds += time
                tally.buckets[time < BOUNDS[0] ? 0 : BOUNDS.index { |bound| time < bound }] += 1
              end
            end

            def add_to_sidekiq(job_class, tally)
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
  end
end
