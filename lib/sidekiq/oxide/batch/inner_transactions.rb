# frozen_string_literal: true

require_relative "../outbox"
require_relative "../outbox/savepoint"
require_relative "inner_commit"

module Sidekiq
  module Oxide
    class Batch
      # With the outbox, what is pushed in a transaction that was opened inside a `jobs` block runs if and only if that
      # transaction commits, whatever becomes of the block.
      class InnerTransactions
        # `outer` is that of the block to which this one hands its jobs.
        def initialize(block, outer)
          @block = block
          @thread = Thread.current
          @transaction = Outbox.transaction
          @savepoint = Outbox::Savepoint.innermost(@transaction) if @transaction
          @is_held = !outer.nil? && (outer.held? || !outer.began_in?(@transaction, @savepoint))
          @in_savepoints = []
          @committing = {}.compare_by_identity
        end

        # Whether the block must not flush, since it could be rolled back apart from a block around it.
        def held? = @is_held

        def began_in?(transaction, savepoint) = transaction.equal?(@transaction) && savepoint.equal?(@savepoint)

        # Whether the addition must wait.
        def put_off?(addition)
          transaction = Outbox.transaction if addition.thread.equal?(Thread.current)
          savepoint = Outbox::Savepoint.innermost(transaction) if transaction
          return false if transaction.nil? || began_in?(transaction, savepoint)

          kept = addition.kept
          # Rails tells nobody of a savepoint's release.
          if @transaction && @thread.equal?(Thread.current)
            @in_savepoints << [transaction.state, savepoint, kept]
          elsif Core::Push::SINKS.current.redis?
            Outbox::Savepoint.before_commit(transaction) { collect(_1, kept) }
          else
            transaction.after_commit { @block.accept(kept) }
          end
          true
        end

        # Has these join the block, after what was put off. It is called outside those savepoints, so each has ended.
        def join(additions)
          @in_savepoints.slice!(0..).each do |state, savepoint, earlier|
            state.rolledback? || savepoint&.undone? ? earlier.drop : earlier.join(@block)
          end
          additions.each { _1.join(@block) }
        end

        private

        # Rails is running the callbacks, and comes to a new one after the others.
        def collect(transaction, addition)
          transaction.before_commit { commit(transaction) } unless @committing.key?(transaction)
          (@committing[transaction] ||= []) << addition
        end

        def commit(transaction)
          additions = @committing.delete(transaction)
          @block.fill.lock.synchronize do
            next additions.each { @block.accept(_1) } if @block.closed?

            @transaction || held? ? send_out(additions) : InnerCommit.new(@block).stage(transaction, additions)
          end
        end

        def send_out(additions)
          Core::Report.warn("batch #{@block.bid} does not wait for the jobs that another thread commits before the " \
                            "batch's own transaction. Those go out as ordinary jobs")
          additions.each(&:leave)
        end
      end
      private_constant :InnerTransactions
    end
  end
end
