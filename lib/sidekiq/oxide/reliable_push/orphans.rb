# frozen_string_literal: true

require_relative "destination"

module Sidekiq
  module Oxide
    module ReliablePush
      # Finds the subfolders that have jobs and no buffer in this process, and the Redis that each is for.
      class Orphans
        STRANDED_AFTER = 3600

        def initialize
          @stranded = []
          @options_read = nil
        end

        # One Sentinel group can have several, if their writers knew different sentinels.
        def each_subfolder(buffers)
          names = subfolders - buffers.select(&:open?).map(&:name) - @stranded
          return if names.empty?

          destinations = [*buffers.map(&:destination), own_redis]
          names.each do |name|
            destination = destinations.find { _1.named?(name) }
            destination ? yield(name, destination) : warn_if_stranded(name)
          end
        rescue ConfigurationError => e
          @stranded += names
          Core::Report.warn("reliable_push cannot send the jobs in #{ReliablePush.folder}: #{e.message}")
        end

        # Jobs can be found while the app is loading, before it has given its password or its TLS settings.
        def follow_settings(buffers)
          return if @options_read.nil? || @options_read == redis_options

          destination = own_redis
          buffers.each { _1.follow(destination) }
        end

        private

        def subfolders
          return [] if ReliablePush.folder.nil? || !Core::Push::SINKS.current.redis?

          Dir.glob("*/*.jobs", base: ReliablePush.folder).map { File.dirname(_1) }.uniq
        end

        # For a process that has not pushed yet. Sidekiq's own pool keeps the settings that apply at its first use, and
        # the app may not have given them yet. So they are read through another pool, which never connects.
        def own_redis
          @options_read = redis_options
          Destination.new(RedisConnection.create({ size: 1, **@options_read }), provisional: true)
        end

        def redis_options = Sidekiq.default_configuration.instance_variable_get(:@redis_config)

        def warn_if_stranded(name)
          path = File.join(ReliablePush.folder, name)
          return if Time.now - File.mtime(path) < STRANDED_AFTER

          @stranded << name
          Core::Report.warn("the unsent jobs in #{path} are over an hour old, and for a Redis that is not in use here")
        end
      end
    end
  end
end
