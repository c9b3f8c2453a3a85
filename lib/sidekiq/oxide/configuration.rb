# frozen_string_literal: true

require_relative "configuration/readers"

module Sidekiq
  module Oxide
    # The settings, which docs/configuration.md lists. Each is also the variable `SIDEKIQ_OXIDE_<NAME>`, which wins.
    class Configuration
      include Readers

      # @api private
      DAY = 86_400
      # @api private
      YEAR = DAY * 365
      PREFIX = "SIDEKIQ_OXIDE_"
      Setting = Data.define(:default, :accepted, :reader, :switchable, :off, :secret)
      SETTINGS = {} # rubocop:disable Style/MutableConstant -- Each feature adds its own.
      private_constant :PREFIX, :Setting, :SETTINGS

      # Adds a setting. The block has the Readers, and turns a value into the setting's, or into nil if it is wrong.
      # With `off:`, the words "off" and "false" give that. A `secret` is never shown in an error.
      # @api private
      def self.define(name, default, accepted, secret: false, **switch, &reader)
        SETTINGS[name] = Setting.new(default, accepted, reader, switch.key?(:off), switch[:off], secret)
        define_method(name) { read(name) }
        define_method(:"#{name}=") { |value| @given[name] = value }
      end

      define(:enabled, true, "true or false") { boolean(_1) }
      define(:lease, 30, "seconds from 1 to #{DAY}") { seconds(1..DAY, _1) }
      define(:max_recoveries, 3, "a whole number from 1 to 500") { whole(1..500, _1) }
      define(:idle_backoff, 0.04, "seconds from 0.002 to 1") { seconds(0.002..1, _1) }

      # @api private
      def initialize(env = ENV)
        @env = env
        @given = {}
        @warned = []
      end

      # Ruby's own would show the secrets.
      def inspect = "#<#{self.class}>"

      # What the environment says of a switch, before the app's code has run. It never raises.
      # @api private
      def switch(name) = boolean(variable(name))

      # Sets values from the command line, which win over the variables too.
      # @api private
      def override(values)
        @env = @env.to_h.merge(values.compact.to_h { |name, value| [variable_name(name), value.to_s] })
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
        setting = SETTINGS.fetch(name)
        from_env = variable(name)
        value = from_env || @given[name]
        return setting.default if value.nil?
        return setting.off if setting.switchable && %w[off false].include?(value.to_s.downcase)

        parsed = instance_exec(value, &setting.reader)
        return parsed unless parsed.nil?

        source = from_env ? variable_name(name) : name
        shown = setting.secret ? "not valid" : value.inspect
        raise ConfigurationError, "sidekiq-oxide: #{source} is #{shown}; it must be #{setting.accepted}"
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
