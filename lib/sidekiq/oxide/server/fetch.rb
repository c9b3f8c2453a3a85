# frozen_string_literal: true

require "sidekiq/fetch"

module Sidekiq
  module Oxide
    # Sidekiq's `fetch_class`: hands one capsule's threads the jobs that the core has fetched.
    class Fetch
      OPENING_BRACE = "{".ord

      def initialize(capsule)
        @capsule = capsule
      end

      def settings = { queues: @capsule.queues.map(&:to_s), strict: @capsule.mode == :strict }

      def attach(server, position)
        @server = server
        @worker = server.worker
        @position = position
        @queue_names = @worker.queue_names.each(&:freeze)
      end

      def retrieve_work
        return stock.retrieve_work unless @worker

        token, queue, payload, strikes = @worker.take(@position)
        return idle unless token

        work = UnitOfWork.new(@server, token, @queue_names[queue], payload)
        return work.bury_as_pill(strikes) if strikes
        return work if payload.getbyte(0) == OPENING_BRACE || !json_but_no_object?(payload)

        work.bury_as_bad("it is JSON but not an object")
      end

      # Each job goes back when its thread has stopped, or else as the process ends. So one that finishes
      # after all is not run again, and no peer starts one that still runs here.
      def bulk_requeue(units)
        return stock.bulk_requeue(units) unless @worker

        @capsule.logger.info("Pushed #{units.size} jobs back to Redis") if units.any?
      end

      private

      # A plugin that has wrapped this class in its own owns the slot, and gets what it would have without us.
      def stock = @stock ||= BasicFetch.new(@capsule)

      # A job's forked child can fall back into the processor's loop, where it gets no work and must not spin.
      def idle
        sleep BasicFetch::TIMEOUT if @worker.inherited?
        nil
      end

      def json_but_no_object?(payload)
        !Sidekiq.load_json(payload).is_a?(Hash)
      rescue StandardError
        false
      end
    end
    private_constant :Fetch
  end
end
