# frozen_string_literal: true

require "socket"

require_relative "telemetry/class_costs"
require_relative "telemetry/export"
require_relative "telemetry/job_logger"
require_relative "telemetry/settings"

module Sidekiq
  module Oxide
    # What Ruby adds to the crate's metrics and logs.
    module Telemetry
      def self.process_settings(settings)
        { sample_interval: settings.sample_interval, metrics_histograms: settings.metrics_histograms,
          push_metrics_as: (Socket.gethostname.scrub if settings.enabled) }
      end

      # One class delivers every mail, so a mail goes by its mailer's action.
      def self.active_job_label(job)
        arguments = Core::ActiveJobSupport.data(job)&.fetch("arguments", nil)
        Native.mail_name(*arguments.first(3)) if arguments in [String, String, String, *]
      end

      def self.on_launch(config) = JobLogger.install(config)

      def self.server_part(server) = Export.new(server)
    end
    private_constant :Telemetry
  end
end
