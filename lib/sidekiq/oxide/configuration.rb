# frozen_string_literal: true

require_relative "configuration/encryption_keys"
require_relative "configuration/field_names"
require_relative "configuration/readers"

module Sidekiq
  module Oxide
    # The settings. Each is also the variable `SIDEKIQ_OXIDE_<NAME>`, which wins.
    #
    # @!attribute enabled
    #   @return [Boolean] false leaves Sidekiq exactly stock
    # @!attribute lease
    #   @return [Numeric] seconds of silence after which a process counts as dead
    # @!attribute max_recoveries
    #   @return [Integer] a job interrupted once more than this goes to the dead set
    # @!attribute idle_backoff
    #   @return [Numeric] the most seconds an idle capsule waits to fetch, while other processes keep taking the jobs
    # @!attribute time_slice
    #   @return [Numeric, false] seconds that a computing thread may keep the GVL from one that is back from I/O
    # @!attribute processes
    #   @return [Integer, :auto] workers that `sidekiq` forks; `:auto` follows the container's CPU limit
    # @!attribute max_memory
    #   @return [Integer, nil] megabytes above which a worker drains and is replaced
    # @!attribute stuck_after
    #   @return [Numeric, false] seconds after which a running job is reported, with its backtrace
    # @!attribute metrics_port
    #   @return [Integer, Range, nil] where `/metrics` and the probes are served; a range takes its first free port
    # @!attribute metrics_bind
    #   @return [String] the address to serve them on
    # @!attribute metrics_histograms
    #   @return [:class, :queue] `:queue` leaves the class label off the histograms
    # @!attribute sample_interval
    #   @return [Numeric] seconds between samples of the queues
    # @!attribute tracing
    #   @return [Boolean, nil] nil decides by the `OTEL_*` variables
    # @!attribute trace_parent_window
    #   @return [Numeric] a job older than this many seconds links to its producer instead of joining its trace
    # @!attribute cron_file
    #   @return [String, nil] a schedule in sidekiq-cron's or sidekiq-scheduler's format
    # @!attribute encryption_keys
    #   @return [Hash{Integer => String}, nil] keys of 32 bytes by version, of which the highest encrypts
    # @!attribute reliable_push
    #   @return [Boolean, String] true keeps pushes that cannot reach Redis in memory; a folder keeps them on disk
    # @!attribute context_fields
    #   @return [Array<String>, nil] the fields of a job's context that tell unique jobs apart; nil means all
    # @!attribute log_args
    #   @return [Boolean] whether the start line carries the job's arguments
    class Configuration
      include Readers

      PREFIX = "SIDEKIQ_OXIDE_"
      BOOLEAN = "true or false"
      DAY = 86_400
      TIME_SLICE = 0.001
      # What "off" means to the settings that can be switched off that way.
      WHEN_OFF = { max_memory: nil, stuck_after: false, metrics_port: nil, cron_file: nil }.freeze
      # The default, what is accepted, and a reader that gives nil for anything else.
      SETTINGS = {
        enabled: [true, BOOLEAN, :boolean],
        lease: [30, "seconds from 1 to #{DAY}", :seconds, 1..DAY],
        max_recoveries: [3, "a whole number from 1 to 500", :whole, 1..500],
        idle_backoff: [0.04, "seconds from 0.002 to 1", :seconds, 0.002..1],
        time_slice: [false, "true, false or seconds from 0.0005 to 0.1", :slice, 0.0005..0.1, TIME_SLICE],
        processes: [1, "a whole number from 1 to 256, or auto", :whole_or_auto, 1..256],
        max_memory: [nil, "megabytes, as a whole number from 1 to 1048576, or off", :whole, 1..1_048_576],
        stuck_after: [300, "seconds from 0.1 to #{DAY * 365}, or off", :seconds, 0.1..(DAY * 365)],
        metrics_port: [nil, "a port from 1 to 65535, a range such as 9394-9399, or off", :ports],
        metrics_bind: ["127.0.0.1", "an IP address or a host name", :host],
        metrics_histograms: [:class, "class or queue", :choice, %i[class queue]],
        sample_interval: [5, "seconds from 0.1 to #{DAY}", :seconds, 0.1..DAY],
        tracing: [nil, BOOLEAN, :boolean],
        trace_parent_window: [60, "seconds from 0 to #{DAY * 365}", :seconds, 0..(DAY * 365)],
        cron_file: [nil, "a file's path, or off", :path],
        encryption_keys: [nil, EncryptionKeys::ACCEPTED, :versioned_keys],
        reliable_push: [false, "true, false or a folder's path", :switch_or_path],
        context_fields: [nil, FieldNames::ACCEPTED, :field_names],
        log_args: [false, BOOLEAN, :boolean]
      }.freeze
      private_constant :PREFIX, :BOOLEAN, :DAY, :TIME_SLICE, :WHEN_OFF, :SETTINGS

      # @api private
      def initialize(env = ENV)
        @env = env
        @given = {}
        @warned = []
      end

      SETTINGS.each_key do |name|
        define_method(name) { read(name) }
        define_method(:"#{name}=") { |value| @given[name] = value }
      end

      # Ruby's own would show the encryption keys.
      def inspect = "#<#{self.class}>"

      # What the environment says of a switch, before the app's code has run. It never raises.
      # @api private
      def switch(name) = boolean(variable(name))

      # Sets values from the command line, which win over the variables too.
      # @api private
      def override(values)
        @env = @env.to_h.merge(values.compact.to_h { |name, value| [variable_name(name), value.to_s] })
      end

      # Where the metrics are served, as the crate reads it.
      # @api private
      def endpoint
        first_port, last_port = Array(metrics_port).minmax
        { bind: metrics_bind, first_port:, last_port: } if first_port
      end

      # Raises on a wrong value, and yields each warning once.
      # @api private
      def check
        return unless enabled

        SETTINGS.each_key { |name| read(name) }
        (warnings - @warned).each do |warning|
          @warned << warning
          yield warning
        end
      end

      private

      def read(name)
        default, accepted, *reader = SETTINGS.fetch(name)
        from_env = variable(name)
        value = from_env || @given[name]
        return default if value.nil?
        return WHEN_OFF[name] if WHEN_OFF.key?(name) && %w[off false].include?(value.to_s.downcase)

        parsed = send(*reader, value)
        return parsed unless parsed.nil?

        source = from_env ? variable_name(name) : name
        shown = name == :encryption_keys ? "not valid" : value.inspect
        raise ConfigurationError, "sidekiq-oxide: #{source} is #{shown}; it must be #{accepted}"
      end

      def variable_name(name) = "#{PREFIX}#{name.upcase}"

      def variable(name)
        value = @env[variable_name(name)].to_s.scrub.strip
        value unless value.empty? || injected?(value)
      end

      # Kubernetes sets SIDEKIQ_OXIDE_METRICS_PORT=tcp://... for a service named sidekiq-oxide-metrics.
      def injected?(value) = value.start_with?("tcp://")

      def warnings
        known = SETTINGS.keys.map { |name| variable_name(name) }
        @env.keys.select { |key| key.start_with?(PREFIX) }.sort.filter_map do |key|
          next "#{key} is not a setting, and is ignored" unless known.include?(key)

          "#{key} is a tcp:// address such as Kubernetes injects, and is ignored" if injected?(@env[key])
        end
      end
    end
  end
end
