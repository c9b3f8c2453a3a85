# frozen_string_literal: true

module SoakRun
  # What a process or a Redis holds now, as text.
  module Holdings
    KINDS_OF_KEYS = 6

    class << self
      # Forked workers share pages, which RSS counts in full for each and PSS in part.
      def of_process(pid)
        memory = File.read("/proc/#{pid}/smaps_rollup")
        rss, pss = %w[Rss Pss].map { format("%.1f", memory[/^#{_1}:\s*(\d+)/, 1].to_i / 1024.0) }
        threads, descriptors = %w[task fd].map { Dir.children("/proc/#{pid}/#{_1}").size }
        "#{rss} MB RSS, #{pss} MB PSS, #{threads} threads, #{descriptors} descriptors"
      rescue Errno::ENOENT, Errno::ESRCH
        "gone"
      end

      def of_redis(redis)
        keys, expiring = redis.info("keyspace").fetch("db0").scan(/\d+/).map(&:to_i)
        "#{format("%.1f", redis.info("memory")["used_memory"].to_i / 1e6)} MB, #{keys} keys, #{keys - expiring} without expiry, " \
          "#{redis.info("clients")["connected_clients"]} connections"
      end

      # Some keys are kept for hours by design, and these counts say whether such are what grows.
      def commonest_keys(redis)
        kinds = redis.call("KEYS", "*").map { _1.delete_prefix("oxide:v1:")[/\A[a-z-]+(?=[:|])/] || "other" }
        kinds.tally.max_by(KINDS_OF_KEYS, &:last).map { |kind, count| "#{count} #{kind}" }.join(", ")
      end
    end
  end
end
