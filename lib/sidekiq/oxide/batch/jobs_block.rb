# frozen_string_literal: true

require_relative "additions"
require_relative "buffered_parts"
require_relative "early_exit"
require_relative "inner_transactions"
require_relative "membership"
require_relative "other_threads"

module Sidekiq
  module Oxide
    class Batch
      # One call of `Batch#jobs`. It buffers what the block pushes, and at its end hands that to the block around it, or
      # to the fill. So whatever a block that raises has not flushed is simply dropped.
      class JobsBlock
        METHOD = "Batch#jobs"

        def self.current = Core::PushScope.innermost(self)

        # For jobs that run inside a block under Sidekiq::Testing.inline!, as they would in another process.
        def self.outside(&) = Core::PushScope.outside(self, &)

        attr_reader :definition, :fill, :jids, :placed

        def initialize(definition, autoflush)
          @definition = definition
          @around = JobsBlock.current
          join_fill
          @autoflush = autoflush || @outer&.autoflush
          @jids = [] unless @autoflush
          @inner_transactions = InnerTransactions.new(self, @outer&.inner_transactions)
          @flush_at = @autoflush unless @inner_transactions.held?
          @buffered = BufferedParts.new(definition, @flush_at)
          @other_threads = OtherThreads.new(bid)
          @thread = Thread.current
          @pid = ::Process.pid
        end

        def bid = @definition.bid

        def run(&)
          Core::PushScope.within(self) { EarlyExit.refuse(bid, &) }
          exclusively { close }
          @jids && (@jids - @fill.dropped)
        ensure
          exclusively { give_up } unless @closed == :whole || @pid != ::Process.pid
        end

        def closed? = !@closed.nil?

        def innermost_open = @closed ? @around&.innermost_open : self

        def accept(addition)
          is_open = exclusively do
            next false if @closed
            next true if @inner_transactions.put_off?(addition)

            addition.thread.equal?(@thread) ? @inner_transactions.join([addition]) : keep_apart(addition)
            true
          end
          (@around ? @around.accept(addition) : addition.leave) unless is_open
        end

        # Notes an Active Job that went to another adapter than Sidekiq's.
        def miss(_job_id, adapter)
          return if @missed || !equal?(JobsBlock.current)

          Core::Report.warn("batch #{bid} does not wait for the Active Jobs that went to #{adapter}")
          @missed = true
        end

        def note_queue(queue) = [@definition, @outer].each { _1&.note_queue(queue) }

        def buffer(parts)
          @buffered.add(parts)
          flush if @buffered.due_for_flush?
        end

        # A child is stored after its parent, so the blocks around this one go first.
        def flush
          refuse_ended_outer
          @outer&.flush
          @has_flushed = true
          JobsBlock.outside { @fill.stream(@buffered.take) }
          @placed.clear
        end

        protected

        attr_reader :autoflush, :inner_transactions

        private

        # A batch that was stored by another fill may have finished, and that refusal must not depend on the block
        # around.
        def join_fill
          is_in_same_fill = @around && @around.fill.equal?(@definition.fill)
          @outer = @around if is_in_same_fill || !@definition.stored?
          # The batches that this block, or one that has ended inside it, has given their parents.
          @placed = is_in_same_fill || @definition.stored? ? [] : [@definition]
          @is_new = @placed.any?
          @definition.place_under(@outer&.definition) if @is_new
          @definition.fill = @fill = @outer&.fill || Store.current.new_fill(@definition)
        end

        # A forked child has a copy of the block, which nobody would ever send.
        def exclusively(&)
          raise Error, "A process forked inside a jobs block cannot push to batch #{bid}" if @pid != ::Process.pid

          @fill.lock.synchronize(&)
        end

        # A streaming batch cannot wait for its end to know whose the threads are. Their jobs start, so none is dropped.
        def keep_apart(addition)
          @other_threads.add(addition)
          return unless @flush_at && @other_threads.size >= @flush_at

          @other_threads.take.each { _1.join(self) }
          flush if @buffered.any?
        end

        def close
          @closed = :cut_short
          @inner_transactions.join(@other_threads.sort_out(@around))
          @definition.make_callback_jobs unless @definition.stored?
          @outer ? hand_to_outer : JobsBlock.outside { @fill.finish(@buffered.take) }
          @closed = :whole
        end

        def hand_to_outer
          return @outer.accept(Additions::Child.new(@placed, @buffered.take)) if @is_new && !@definition.stored?

          refuse_ended_outer
          more = Additions::More.new(@definition, @placed, @buffered.take)
          more.join(@outer) unless @outer.inner_transactions.put_off?(more)
        end

        # Only a thread's block can outlive the one around it.
        def refuse_ended_outer
          raise Error, "The jobs block around batch #{bid} has ended first" if @outer && @outer.innermost_open != @outer
        end

        def give_up
          @closed = :cut_short
          @other_threads.sort_out(@around).each(&:drop)
          @buffered.take
          @placed.reject(&:stored?).each(&:take_out)
          return JobsBlock.outside { @fill.abandon } unless @outer

          # Some of its jobs have started, so the block around it cannot make the batch whole by rescuing the error.
          @fill.has_gap = true if @has_flushed
        end
      end
    end
  end
end
