# frozen_string_literal: true

module Sidekiq
  module Oxide
    # A fetched job. It stays in this process's working set until it is settled; only the first settling counts.
    class UnitOfWork
      attr_reader :job, :queue_name

      def initialize(server, token, queue_name, job)
        @server = server
        @token = token
        @queue_name = queue_name
        @job = job
      end

      def queue = "queue:#{queue_name}"

      def settled? = @token.nil?

      def acknowledge
        @server.worker.acknowledge(@token) if @token
        @token = nil
      end

      def requeue = settle(:requeue)

      # Returns it to the back of its queue.
      def postpone = settle(:postpone)

      # Returns it once Redis accepts writes, and never in a hot loop.
      def hold = settle(:hold)

      def bury_as_pill(strikes) = bury { |dead_set| dead_set.bury_pill(job, queue_name, strikes) }

      def bury_as_bad(reason) = bury { |dead_set| dead_set.bury_bad_payload(job, queue_name, reason) }

      def inspect = "#<#{self.class} queue=#{queue_name.inspect} job=#{job.inspect}>"

      private

      def settle(fate)
        @server.worker.public_send(fate, @token) if @token
        @token = nil
      end

      # Returns nil, which the fetcher passes on for "no job".
      def bury
        return if @server.worker.inherited?

        yield @server.dead_set
        acknowledge
      rescue *DeadSet::REDIS_ERRORS => e
        Report.warn("a job is held until Redis accepts its burial: #{e.message}")
        nil
      ensure
        hold
      end
    end
    private_constant :UnitOfWork
  end
end
