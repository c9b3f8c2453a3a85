# frozen_string_literal: true

require_relative "log_device"
require_relative "../core/server_part"

module Sidekiq
  module Oxide
    module Telemetry
      # Where a server's metrics and log lines go.
      class Export < Core::ServerPart
        def add_settings(settings) = settings[:endpoint] = Settings.endpoint(Core::Setup.configuration)

        def start = (LogDevice.install(@server.config.logger) if @server.launcher)

        def summary
          address = @server.worker.address
          served = address ? "metrics on #{address}" : "metrics waiting for a port"
          [(served if Core::Setup.configuration.metrics_port),
           ("metrics pushed over OTLP" if @server.process.pushes_metrics?)]
        end
      end
    end
  end
end
