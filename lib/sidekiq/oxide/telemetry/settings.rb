# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Telemetry
      # The settings of metrics and logs.
      module Settings
        PORTS = "a port from 1 to 65535, a range such as 9394-9399, or off"

        Configuration.define(:metrics_port, nil, PORTS, off: nil) { ports(_1) }
        Configuration.define(:metrics_bind, "127.0.0.1", "an IP address or a host name") { host(_1) }
        Configuration.define(:metrics_histograms, :class, "class or queue") { choice(%i[class queue], _1) }
        Configuration.define(:sample_interval, 5, "seconds from 0.1 to #{Configuration::DAY}") do |value|
          seconds(0.1..Configuration::DAY, value)
        end
        Configuration.define(:log_args, false, "true or false") { boolean(_1) }

        # Where the metrics are served, as the crate reads it.
        def self.endpoint(settings)
          first_port, last_port = Array(settings.metrics_port).minmax
          { bind: settings.metrics_bind, first_port:, last_port: } if first_port
        end
      end
    end
  end
end
