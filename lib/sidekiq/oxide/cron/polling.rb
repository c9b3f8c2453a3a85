# frozen_string_literal: true

require_relative "poller"
require_relative "../core/server_part"

module Sidekiq
  module Oxide
    module Cron
      # Runs a server's poller: ours if there is a schedule, and else the heartbeat for sidekiq-cron's, if it has one.
      class Polling < Core::ServerPart
        def initialize(server)
          super
          config = server.config
          launcher = server.launcher
          @poller = launcher ? Poller.of_worker(config) || ForeignPoller.of(launcher) : Poller.of_monitor(config)
        end

        def add_settings(settings) = settings[:cron] = @poller&.settings

        def start = @service = @poller&.start(@server.worker)

        def summary = @poller&.summary

        def watch = (@server.worker.count_restart(:cron) if @poller.is_a?(ForeignPoller) && @poller.revive)

        def quiet
          super
          @server.worker.cron_heartbeat(false)
        end
      end
    end
  end
end
