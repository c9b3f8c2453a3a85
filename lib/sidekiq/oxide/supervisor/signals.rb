# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Supervisor
      # Collects the supervisor's signals, and hands each worker the handlers that it would have had on stock.
      class Signals
        # Sidekiq traps these as it starts. Until then a new worker keeps our handler, since TERM would kill it and TSTP
        # would suspend it.
        SIDEKIQS = (%w[INT TERM TSTP TTIN INFO] & Signal.list.keys).freeze
        # A startup hook may trap these, and the supervisor would not know.
        USERS = %w[USR1 USR2].freeze
        # Unless the app has trapped these, they end the supervisor as they end stock, and its workers follow.
        FATAL = %w[HUP QUIT].freeze

        def initialize
          @received = []
          @app_handlers = trap_all
          restore_fatal
        end

        # In a template, which has the handlers of the worker that it is a copy of.
        def take_back
          @received.clear
          trap_all
          restore_fatal
        end

        # The name of the oldest signal that has not been dealt with.
        def shift = @received.shift

        def take_all = @received.shift(@received.size)

        # In a new worker. What it receives before Sidekiq's handlers are in place is sent again once they are.
        def hand_over(config)
          restore(@app_handlers.keys - SIDEKIQS)
          config.on(:startup) { @received.each { |name| ::Process.kill(name, ::Process.pid) } }
        end

        private

        # Returns the handlers that it has replaced. A child's status would be lost if the app ignored CHLD.
        def trap_all = [*SIDEKIQS, *USERS, *FATAL].to_h { [_1, trap(_1)] }.merge("CHLD" => Signal.trap("CHLD") { nil })

        def restore_fatal = restore(FATAL.reject { |name| @app_handlers[name].respond_to?(:call) })

        # Ruby passes a handler the signal's number. Sidekiq's handler calls the one that it replaced with no argument,
        # and that call is meant for the app's.
        def trap(name)
          Signal.trap(name) do |number|
            next @received << name if number

            @app_handlers[name].call if @app_handlers[name].respond_to?(:call)
          end
        end

        def restore(names) = names.each { |name| Signal.trap(name, @app_handlers[name]) }
      end
    end
  end
end
