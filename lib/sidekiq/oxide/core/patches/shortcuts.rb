# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Cheaper ways through the bookkeeping that Sidekiq does for each job, with the same results.
        module Shortcuts
          # Sidekiq makes every middleware anew for each job, in case it keeps state. These three keep none.
          module ServerChain
            def self.serves?(chain)
              classes = chain.map(&:klass)
              classes.map(&:name) == [*ServerMiddleware::SIDEKIQS_OWN, ServerMiddleware.name] &&
                classes.first(2).all? { |own| Compat.stock?(own, :call) }
            end

            def prebuild
              @first_entry, @second_entry, @third_entry = entries
              @metrics, @interrupt_handler, @oxide = retrieve
            end

            def invoke(instance, job, queue, &block)
              # Comparing the arrays with == would cost as much as the shortcut saves.
              first, second, third, added = @entries
              same = first.equal?(@first_entry) && second.equal?(@second_entry) && third.equal?(@third_entry)
              return super if added || !same

              @metrics.call(instance, job, queue) do
                @interrupt_handler.call(instance, job, queue) { @oxide.call(instance, job, queue, &block) }
              end
            end
          end

          # Feeds the Web UI's Metrics page. A job only adds to its class's tally, which Sidekiq gets at each flush.
          module ExecutionTracker
            Tally = Struct.new(:processed, :failed, :milliseconds, :buckets)

            # Like Sidekiq's, it returns a number whatever the chain did, which `perform_inline` takes for success.
            def track(_queue, job_class)
              began = mono_ms
              yield
              time = mono_ms - began
            rescue Sidekiq::JobRetry::Skip
              time = mono_ms - began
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

            # Sidekiq has this from version 8 on.
            def mono_ms = ::Process.clock_gettime(::Process::CLOCK_MONOTONIC, :millisecond)

            # Sidekiq counts a failure, but does not time it.
            def tally(job_class, time)
              bounds = Metrics::Histogram::BUCKET_INTERVALS
              @lock.synchronize do
                tally = (@tallies ||= {})[job_class] ||= Tally.new(0, 0, 0, Array.new(bounds.size, 0))
                tally.processed += 1
                next tally.failed += 1 unless time

                tally.milliseconds += time
                tally.buckets[time < bounds[0] ? 0 : bounds.index { |bound| time < bound }] += 1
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

          # Sidekiq skips an empty chain, so an app without client middleware must not pay for ours being there.
          module ClientChain
            def invoke(_job_class, job, _queue, _pool)
              ours_alone = @entries&.size == 1 && @entries[0].klass == ClientMiddleware
              ours_alone && ClientMiddleware.idle_for?(job) ? yield : super
            end
          end

          # Spends nothing on lines that the log level would drop.
          module JobLogger
            def call(_job, _queue)
              return super if @logger.info?

              began = ::Process.clock_gettime(::Process::CLOCK_MONOTONIC)
              yield
            rescue Exception # rubocop:disable Lint/RescueException -- Death handlers log in this context, and it is raised on.
              Context.add(:elapsed, elapsed(began)) if began
              raise
            end
          end

          # Sidekiq takes a mutex around each of these, but under the GVL one write to a hash is already atomic.
          module WorkState
            def set(tid, work) = @work_state[tid] = work

            def delete(tid) = @work_state.delete(tid)
          end

          # The same holds for one addition.
          module Counter
            def incr(amount = 1) = @value += amount
          end

          # Sidekiq reads a setting for each job, through a delegator that looks the method up each time.
          module Settings
            def [](key) = @options[key]
          end

          # Ruby copies an interrupt mask at each use, unless it is frozen and compares by identity.
          module InterruptMasks
            NAMES = %i[IGNORE_SHUTDOWN_INTERRUPTS ALLOW_SHUTDOWN_INTERRUPTS].freeze

            def self.replace_in(owner)
              NAMES.select { |name| owner.const_defined?(name, false) }.each do |name|
                owner.const_set(name, owner.send(:remove_const, name).dup.compare_by_identity.freeze)
                owner.private_constant(name)
              end
            end
          end

          # Sidekiq looks the thread's id up twice for each job. A processor keeps its thread for life, so once is
          # enough. The id is frozen, or Ruby would copy it each time that it becomes a hash key.
          module Processor
            def tid = Thread.current.equal?(@thread) ? @oxide_tid ||= -super : super
          end

          # Sidekiq's default is a proc, and handing a block to a proc moves every frame above it to the heap.
          module NoReloader
            def self.call = yield
          end
        end
      end
    end
  end
end
