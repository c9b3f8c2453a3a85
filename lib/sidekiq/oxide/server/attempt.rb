# frozen_string_literal: true

module Sidekiq
  module Oxide
    # A running job, as the pushes that it makes see it. Only a job that is traced, tracked or can expire has one.
    class Attempt
      WAITER = "oxide_waiter"
      DEADLINE = "oxide_expires_at"
      NO_DETAILS = ["", "", ""].freeze

      class << self
        def current = Thread.current[:oxide_attempt]

        # Active Job swallows these failures, so Sidekiq sees a success.
        def watch_active_job
          return unless defined?(ActiveSupport::Notifications)

          @watch_active_job ||= %w[discard retry_stopped].map do |event|
            ActiveSupport::Notifications.subscribe("#{event}.active_job") do |*, payload|
              current&.give_up(payload[:job].job_id)
            end
          end
        end
      end

      def initialize(job, process = nil, call = nil)
        @job = job
        @process = process
        @call = call
        @failed = @continued = false
      end

      def run
        outer = Attempt.current
        Thread.current[:oxide_attempt] = self
        yield
      ensure
        Thread.current[:oxide_attempt] = outer
        @call = nil
      end

      def open? = !@call.nil?

      def trace_context = (@process.trace_context(@call) if open?)

      def annotate(change) = (@process.annotate(@call, change) if open?)

      # Active Job's `retry_on` pushes a new Sidekiq job, which takes over the deadline and the waiter.
      def hand_over(pushed, key)
        pushed[key] = @job[key] if @job.key?(key) && active_job_id && active_job_id == active_job_id(pushed)
      end

      # The job goes on in `pushed`, so this attempt does not finish it.
      def note_push(pushed)
        @continued = true if pushed[WAITER] == @job[WAITER]
      end

      def give_up(job_id = active_job_id)
        @failed = true if job_id == active_job_id
      end

      # Whether the job succeeded, after an attempt that did not raise; nil if it goes on.
      def verdict = (!@failed unless @continued)

      private

      def active_job_id(job = @job)
        data = job["args"].first if job["wrapped"] && job["args"].is_a?(Array)
        data["job_id"] if data.is_a?(Hash)
      end
    end
    private_constant :Attempt
  end
end
