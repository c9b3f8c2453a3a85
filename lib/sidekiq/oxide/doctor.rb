# frozen_string_literal: true

require_relative "doctor/app_checks"
require_relative "doctor/finding"
require_relative "doctor/fleet_checks"
require_relative "doctor/load_checks"
require_relative "doctor/redis_checks"

module Sidekiq
  module Oxide
    # Says what to change in an app, its Redis and its fleet, and why. It changes nothing itself.
    module Doctor
      # Those that can lose a job come first.
      def self.findings(status)
        workers = Sidekiq::ProcessSet.new(false).reject(&:stopping?)
        checks = [RedisChecks.new, FleetChecks.new(status), LoadChecks.new(workers), AppChecks.new(workers)]
        checks.flat_map(&:findings).flatten.compact.partition(&:loses_jobs).flatten
      end
    end
  end
end
