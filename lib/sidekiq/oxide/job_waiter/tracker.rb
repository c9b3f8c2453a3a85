# frozen_string_literal: true

module Sidekiq
  module Oxide
    class JobWaiter
      # The jobs that were pushed in one {JobWaiter.track} block.
      class Tracker
        # What one thread has pushed. A batch may write that thread's jobs later, from its own.
        Pusher = Struct.new(:jids, :is_foreign, :listener)
        private_constant :Pusher

        # @return [String] the Redis key that their outcomes go to
        attr_reader :key

        # @api private
        def initialize(key, worker_label)
          @key = key
          @mailbox = Mailbox.new(key, worker_label, 0)
          @jids = []
          @pending = {}
          @succeeded = []
          @failed = []
          @missed = {}
          @thread = Thread.current
          @other_threads = {}.compare_by_identity
          @closed = false
        end

        # Waits until every job has succeeded or failed for good, or the time is up. It can be called again.
        #
        # @param timeout [Numeric] seconds; zero or less takes what is there and returns
        # @yieldparam progress [Result] as jobs finish
        # @return [Result]
        def result(timeout = 10)
          progress = -> { yield snapshot } if block_given?
          @mailbox.wait(timeout, -> { @pending.size }, progress) { |entries| entries.each { |entry| record(entry) } }
          snapshot
        end

        # For a push that this thread makes; see Core::Push#listeners.
        # @api private
        def listener
          return method(:follow) if Thread.current.equal?(@thread)

          pusher = @other_threads[Thread.current] ||= Pusher.new([], false)
          pusher.listener ||= ->(written, _dropped) { pusher.jids.concat(follow(written)) unless pusher.is_foreign }
        end

        # Its block has ended.
        # @api private
        def close
          alive = Core::PushScope.still_alive(@other_threads.keys)
          @closed = true
          foreign = @other_threads.values_at(*alive).each { _1.is_foreign = true }
          forget(foreign.flat_map(&:jids))
          @other_threads.clear
        end

        # @api private
        def closed? = @closed

        # Notes an Active Job that went to another adapter than Sidekiq's.
        # @api private
        def miss(job_id, adapter) = @missed[job_id] = adapter

        # @api private
        def warn_of_missed_jobs
          return if @missed.empty?

          Core::Report.warn("JobWaiter.track cannot follow #{@missed.size} Active Jobs that went to " \
                            "#{@missed.values.uniq.join(" and ")}. It follows only pushes to Sidekiq")
        end

        # @return [String]
        def inspect = "#<#{self.class} key=#{key} pending=#{@pending.size}>"

        private

        def follow(written, _dropped = nil)
          written.map { _1[Tracking::KEY].first }.each do |jid|
            @jids << jid unless @pending.key?(jid)
            @pending[jid] = true
          end
        end

        def forget(jids)
          return if jids.empty?

          @jids -= jids
          jids.each { |jid| @pending.delete(jid) }
          jobs = Core::Readable.count(jids.size, "job")
          Core::Report.warn("JobWaiter.track does not follow #{jobs} from a thread that outlived its block, " \
                            "as a pool's does")
        end

        # Of two copies of a job, the first to finish counts.
        def record(entry)
          outcome, jid = entry.split(":", 2)
          (outcome == Tracking::SUCCEEDED ? @succeeded : @failed) << jid if @pending.delete(jid)
        end

        # With nothing else to show, missed jobs are pending, so that they do not pass for an empty fan-out.
        def snapshot = Result.new(@jids.empty? ? @missed.keys : @jids, @succeeded, @failed)
      end
    end
  end
end
