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
        return [404, headers, ["sidekiq-oxide is not enabled\n"]] unless Core::Setup.configuration.enabled

        process = Core::Instance.current.process
        owner = "#{Socket.gethostname}:#{::Process.pid}"
        Core::Backend.process&.join_sampler_election(owner, Core::Instance.current.redis_settings.dump)
        Core::Instance.current.report_events
        [200, headers, env["REQUEST_METHOD"] == "HEAD" ? [] : [process.scrape]]
      end
    end
  end
end
