# frozen_string_literal: true

require "sidekiq/job_logger"

module Sidekiq
  module Oxide
    module Telemetry
      # Sidekiq's job logger, with the job's arguments in the start line.
      class JobLogger < Sidekiq::JobLogger
        LONGEST_ARGUMENTS = 300

        def self.install(config)
          return unless Core::Setup.configuration.log_args
          return config[:job_logger] = self if [nil, Sidekiq::JobLogger].include?(config[:job_logger])

          return if config[:job_logger] == self

          Core::Report.warn("log_args is ignored, because #{config[:job_logger]} is the job logger")
        end

        def initialize(config)
          super
          application = ::Rails.application if defined?(::Rails.application)
          @filter = application && ActiveSupport::ParameterFilter.new(application.config.filter_parameters)
        end

        def call(job, queue)
          Context.add(:args, arguments(job)) if @logger.info?
          super do
            Context.current.delete(:args)
            yield
          end
        end

        private

        def arguments(job)
          return "[HIDDEN]" if Encryption.left_in_clear?(job)

          arguments = job["args"]
          if job["wrapped"] && arguments.first.is_a?(Hash)
            return "[HIDDEN]" if job["encrypt"] || !logs_arguments?(job["wrapped"])

            arguments = arguments.first.fetch("arguments", arguments)
          elsif job["encrypt"]
            arguments = Encryption::Arguments.shown(job)
          end
          text = (@filter ? @filter.filter("" => arguments)[""] : arguments).inspect
          text.size > LONGEST_ARGUMENTS ? "#{text[0, LONGEST_ARGUMENTS]}..." : text
        rescue StandardError
          # What cannot be filtered is not shown, and the job still runs.
          "[HIDDEN]"
        end

        # Active Job's own switch for sensitive arguments.
        def logs_arguments?(name)
          Object.const_get(name).then do |job_class|
            !job_class.respond_to?(:log_arguments?) || job_class.log_arguments?
          end
        end
      end
    end
  end
end
