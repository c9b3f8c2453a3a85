# frozen_string_literal: true

require_relative "audit"
require_relative "failures"
require_relative "limits/order/waiting_key"
require_relative "pausing"
require_relative "running"
require_relative "telemetry"

module Sidekiq
  module Oxide
    # Gives a console what the command and the Web UI show.
    module Inspection
      # Queues, pauses, sets, processes, recoveries and cron, as `sidekiq-oxide status --json` prints them.
      #
      # @return [Hash]
      def status
        fleet = Core::Instance.current.status.except("backlog")
        fleet.merge("stock_workers" => Pausing::WorkerFetches.new.stock_workers)
      end

      # The jobs that are running, as `sidekiq-oxide jobs --json` prints them.
      #
      # @return [Hash] "jobs", oldest first, and the workers that left the question "unanswered"
      def running_jobs(backtrace: false)
        listing = Running::Jobs.list(backtrace:)
        { "jobs" => listing.jobs.map { _1.to_h.transform_keys(class_name: :class).transform_keys(&:name) },
          "unanswered" => listing.unanswered }
      end

      # The retry and dead sets by class and error, as `sidekiq-oxide failures --json` prints them.
      #
      # @return [Hash]
      def failures = Failures.summary

      # What each class has cost the fleet in the last hour.
      #
      # @return [Hash] "span_seconds" and "classes"
      def costs = Telemetry::ClassCosts.of_fleet

      # What was done with the Web UI and the command, newest first, as `sidekiq-oxide audit --json` prints it.
      #
      # @return [Array<Hash>]
      def audit = Audit.entries

      # The ordered keys that wait for their first job, as `sidekiq-oxide keys` lists them: the stopped ones first.
      #
      # @return [Array<Hash>] each with "limit", "key", "state", the "id" of that job, and how many are "behind" it
      def waiting_keys(count = 100)
        Limits::Order::WaitingKey.list(0, count).keys.map do |waiting|
          %w[limit key state id behind].to_h { [_1, waiting.public_send(_1)] }
        end
      end

      # What to change in the app, its Redis and its fleet. What can lose a job comes first.
      #
      # @return [Array<Doctor::Finding>]
      def doctor
        require_relative "doctor"
        Doctor.findings(status)
      end
    end
    private_constant :Inspection
  end
end
