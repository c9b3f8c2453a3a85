# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # A Ruby thread that repeats one round until it is stopped, and is replaced if something kills it.
      class Service
        PAUSE_AFTER_ERROR = 1
        JOIN_TIMEOUT = 1

        def initialize(name, &round)
          @name = name
          @round = round
          @done = false
          start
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
          @thread = Thread.new do
            run_round until @done
          ensure
            # Ruby also kills every thread as the process exits, after the main one has ended.
            restart if !@done && Thread.main.alive?
          end
          @thread.name = "sidekiq.oxide-#{@name}"
        end

        def restart
          start
          Instance.current.server&.note_restart(@name.to_sym)
        end

        def run_round
          @round.call
        rescue Exception => e # rubocop:disable Lint/RescueException -- A round runs the app's code, which may raise anything.
          Report.error(e, context: "sidekiq-oxide's #{@name} thread")
          sleep PAUSE_AFTER_ERROR unless @done
        end
      end
    end
  end
end
