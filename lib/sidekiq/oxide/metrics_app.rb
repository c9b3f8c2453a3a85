# frozen_string_literal: true

require "socket"

module Sidekiq
  module Oxide
    # A Rack app that serves this process's metrics, for a process without `metrics_port`.
    #
    # @example config/routes.rb
    #   mount Sidekiq::Oxide::MetricsApp => "/metrics"
    module MetricsApp
      # @param env [Hash] the Rack environment
      # @return [Array] a Rack response
      def self.call(env)
        headers = { "content-type" => "text/plain; version=0.0.4; charset=utf-8" }
        return [404, headers, ["sidekiq-oxide is not enabled\n"]] unless Runtime.configuration.enabled

        process = Runtime.process
        unless Runtime.testing?
          process.stand_for_sampler("#{Socket.gethostname}:#{::Process.pid}", Runtime.redis_settings.dump)
        end
        Report.events(process) if process.events? && !Runtime.server
        [200, headers, env["REQUEST_METHOD"] == "HEAD" ? [] : [process.scrape]]
      end
    end
  end
end
