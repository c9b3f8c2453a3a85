# frozen_string_literal: true

require_relative "service"

module Sidekiq
  module Oxide
    module Core
      # What one feature keeps for a Server, such as a thread. The feature's `server_part` makes it.
      class ServerPart
        def initialize(server)
          @server = server
        end

        # Adds to the settings with which the native worker is about to start.
        def add_settings(_settings) = nil

        # The native worker runs, and no job does yet. A part that starts a Service keeps it as `@service`.
        def start = nil

        # Words for the boot line.
        def summary = nil

        # About once a second.
        def watch = nil

        def quiet = @service&.stop

        # After `quiet`, unless Redis is silent and would keep the thread waiting.
        def join = @service&.join

        # The native worker has stopped.
        def stop = nil
      end
    end
  end
end
