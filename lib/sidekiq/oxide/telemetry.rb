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
      DELIVERIES = %w[deliver_now deliver_now!].freeze

      def self.process_settings(settings)
        { sample_interval: settings.sample_interval, metrics_histograms: settings.metrics_histograms,
          push_metrics_as: (Socket.gethostname.scrub if settings.enabled) }
      end

      # One class delivers every mail, so a mail goes by its mailer's action. It is told by its arguments, since an app
      # can deliver through a job class of its own.
      def self.active_job_label(job)
        arguments = Core::ActiveJobSupport.data(job)&.fetch("arguments", nil)
        return unless arguments.is_a?(Array) && DELIVERIES.include?(arguments[2])

        "#{arguments[0]}##{arguments[1]}" if arguments.first(2).all?(String)
      end

      def self.on_launch(config) = JobLogger.install(config)

      def self.server_part(server) = Export.new(server)
    end
    private_constant :Telemetry
  end
end
