# frozen_string_literal: true

module Sidekiq
  module Oxide
    # A Ruby thread that repeats one round until it is stopped.
    class Service
      PAUSE_AFTER_ERROR = 1
      JOIN_TIMEOUT = 1

      def initialize(name, &round)
        @name = name
        @round = round
        @done = false
        start
      end

      # Restarts the thread if it has died, and says so.
      def revive
        return false if @done || @thread.alive?

        Report.warn("the #{@name} thread died, and is restarted")
        start
        true
      end

      def stop
        @done = true
        @thread.wakeup
      rescue ThreadError
        # It has ended already.
      end

      def join = @thread.join(JOIN_TIMEOUT)

      private

      def start
        @thread = Thread.new { run_round until @done }
        @thread.name = "sidekiq.oxide-#{@name}"
      end

      def run_round
        @round.call
      rescue Exception => e # rubocop:disable Lint/RescueException -- A round runs the app's code, which may raise anything.
        Report.error(e, context: "sidekiq-oxide's #{@name} thread")
        sleep PAUSE_AFTER_ERROR unless @done
      end
    end
    private_constant :Service
  end
end
