# frozen_string_literal: true

require_relative "../core/app_classes"
require_relative "../core/set_scan"
require_relative "../telemetry/class_costs"

module Sidekiq
  module Oxide
    module Pausing
      # Looks for a sign that a class exists, for a process that may not have the app's code. It reads only a sample of
      # the jobs, since all that rests on it is a warning of a misspelt name.
      module KnownClasses
        MOST_KEYS = 200
        JOBS_AT_EACH_END = 50
        MOST_SCAN_STEPS = 20

        class << self
          def include?(name) = Core::AppClasses.exist?(name) || on_a_worker?(name) || jobs_of?(name)

          # The costs list a mailer by its actions, and never as a job of its own.
          def mailer?(name)
            return true if loaded_mailers.any? { _1.name == name }

            labels = recent_labels
            !labels.include?(name) && labels.any? { _1.start_with?("#{name}#") }
          end

          private

          def loaded_mailers
            defined?(::ActionMailer::Base) && !::ActionMailer.autoload?(:Base) ? ::ActionMailer::Base.descendants : []
          end

          def recent_labels = Telemetry::ClassCosts.of_fleet["classes"].map { _1["class"] }

          def on_a_worker?(name)
            Core::Instance.current.with_pool_via { Native::Watchdog.workers_have_class?(_1, name) }
          end

          # Its workers may be scaled to zero.
          def jobs_of?(name)
            text = %("#{name}").b
            recent_labels.include?(name) || HeldJobs.counts.key?(name) ||
              samples.any? { |command| Array(call(*command)).flatten.any? { _1.to_s.b.include?(text) } } ||
              %w[retry dead schedule].any? { in_set?(_1, text) }
          end

          def samples
            queues = call("SRANDMEMBER", "queues", MOST_KEYS).product([[0, JOBS_AT_EACH_END], [-JOBS_AT_EACH_END, -1]])
            owners = call("ZRANGE", Native::Keys::LEASES, 0, MOST_KEYS)
            [["HVALS", Native::Keys::CRON_ENTRIES], *queues.map { |queue, ends| ["LRANGE", "queue:#{queue}", *ends] },
             *owners.map { ["HRANDFIELD", "#{Native::Keys::WORKING_PREFIX}#{_1}", JOBS_AT_EACH_END, "WITHVALUES"] }]
          end

          def in_set?(set, text)
            Core::SetScan.matches(set, "*#{text}*", most_steps: MOST_SCAN_STEPS).any?
          rescue RedisClient::CommandError
            false
          end

          # A key of another type has no jobs.
          def call(*command)
            Sidekiq.redis { _1.call(*command) }
          rescue RedisClient::CommandError
            []
          end
        end
      end
    end
  end
end
