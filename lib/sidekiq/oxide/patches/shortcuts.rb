# frozen_string_literal: true

require "sidekiq/job_logger"

require_relative "shortcuts/execution_tracker"

module Sidekiq
  module Oxide
    # Cheaper ways through the bookkeeping that Sidekiq does for each job, with the same results.
    # Each is taken only where Sidekiq's own method is unpatched, in a version whose internals are known.
    module Shortcuts
      # Builds the chain once, for as long as it holds only middleware that keeps no state.
      module Chain
        def prebuild
          @prebuilt_entries = entries.dup
          @metrics, @interrupt_handler, @oxide = retrieve
        end

        def invoke(instance, job, queue, &block)
          return super unless @entries == @prebuilt_entries

          @metrics.call(instance, job, queue) do
            @interrupt_handler.call(instance, job, queue) { @oxide.call(instance, job, queue, &block) }
          end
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

      # The GVL already makes each of these one step.
      module WorkState
        def set(tid, work) = @work_state[tid] = work

        def delete(tid) = @work_state.delete(tid)
      end

      # A processor has one thread.
      module Processor
        def tid = Thread.current.equal?(@thread) ? @oxide_tid ||= super : super
      end

      # Sidekiq's default is a proc, and handing it a block moves every frame above it to the heap.
      module NoReloader
        def self.call = yield
      end

      class << self
        # Before Sidekiq builds its processors.
        def prepare(config)
          config[:reloader] = NoReloader if config[:reloader].equal?(Config::DEFAULTS[:reloader])
        end

        def install(chains)
          return unless Compat.known_internals?

          Sidekiq::Processor.prepend(Processor)
          Sidekiq::JobLogger.prepend(JobLogger) if stock?(Sidekiq::JobLogger, :call)
          Sidekiq::Processor::WORK_STATE.extend(WorkState) if stock?(Sidekiq::Processor::SharedWorkState, :set, :delete)
          Metrics::ExecutionTracker.prepend(ExecutionTracker) if stock?(Metrics::ExecutionTracker, :track, :track_time)
          chains.each { |chain| chain.extend(Chain).prebuild if plain?(chain) }
        end

        private

        def plain?(chain)
          classes = chain.map(&:klass)
          classes.map(&:name) == [*ServerMiddleware::SIDEKIQS_OWN, ServerMiddleware.name] &&
            classes.first(2).all? { |own| stock?(own, :call) } && stock?(chain.class, :invoke, :retrieve, :traverse)
        end

        def stock?(owner, *names) = Compat.patches(owner, *names).empty?
      end
    end
    private_constant :Shortcuts
  end
end
