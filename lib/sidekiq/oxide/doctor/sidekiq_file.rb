# frozen_string_literal: true

require "erb"
require "yaml"

require_relative "../cron/environment"

module Sidekiq
  module Oxide
    module Doctor
      # The app's sidekiq.yml, found and read as the `sidekiq` command does. Only that command loads it by itself.
      class SidekiqFile
        PATHS = %w[config/sidekiq.yml config/sidekiq.yml.erb].freeze

        def initialize(root)
          path = PATHS.map { File.expand_path(_1, root) }.find { File.exist?(_1) }
          whole = path ? read(path) : {}
          @options = whole.merge(whole[Cron::Environment.current.to_sym] || {})
        end

        def names = @options.keys.map(&:to_s)

        # The threads of each capsule, by its name.
        def threads
          capsules = Hash(@options[:capsules]).to_h { |name, capsule| [name.to_s, capsule[:concurrency]] }
          default = @options[:concurrency] || ENV.fetch("RAILS_MAX_THREADS", nil)
          { "default" => default, **capsules }.compact.transform_values { Integer(_1) }
        end

        private

        def read(path)
          template = ERB.new(File.read(path, mode: "r:bom|utf-8"), trim_mode: "-")
          template.filename = path
          YAML.safe_load(template.result, permitted_classes: [Symbol], aliases: true, symbolize_names: true) || {}
        end
      end
    end
  end
end
