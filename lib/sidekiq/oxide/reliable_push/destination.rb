# frozen_string_literal: true

require "digest"

module Sidekiq
  module Oxide
    module ReliablePush
      # Which Redis a pool leads to, in a form that has no password and means the same in another process.
      class Destination
        # With these, a folder's name stays within every file system's limit.
        LONGEST_LABEL = 80
        MOST_SENTINELS = 12

        attr_reader :settings

        def initialize(pool, provisional: false)
          @provisional = provisional
          redis = pool.with { |client| client.config if client.is_a?(RedisClientAdapter::CompatClient) }
          raise ConfigurationError, "its connections are not Sidekiq's" unless redis

          @settings = Core::RedisSettings.new(redis:)
          # Unrelated Sentinel groups often give their masters the same name.
          places = redis.sentinel? ? redis.sentinels.map { "#{address} at #{_1.host}:#{_1.port}" } : [address]
          @digests = places.map { Digest::SHA256.hexdigest(_1)[0, 12] }.sort.first(MOST_SENTINELS)
        end

        # True if no push has used these settings, so the app may yet change them.
        def provisional? = @provisional

        def address = @settings.address

        # Of the subfolder for its jobs.
        def name = "#{address.b.gsub(/[^\w.-]+/, "_")[0, LONGEST_LABEL]}@#{@digests.join(",")}"

        # A client learns of more sentinels as it runs, so one in common is enough.
        def named?(name) = name.b.split("@").last.to_s.split(",").intersect?(@digests)
      end
    end
  end
end
