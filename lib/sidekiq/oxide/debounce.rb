# frozen_string_literal: true

require_relative "debounce/fake_schedule"
require_relative "debounce/mark"
require_relative "debounce/periods"
require_relative "debounce/redis_schedule"
require_relative "debounce/turn"

module Sidekiq
  module Oxide
    # `sidekiq_options debounce:, debounce_max:`. `src/features/debounce/` has the side in Redis.
    module Debounce
      SCHEDULES = Core::Backend.new(live: RedisSchedule, test: FakeSchedule)

      class << self
        def options = %w[debounce]

        def check_options(job) = Periods.check(job)

        def check_declaration(job, given) = Periods.check_declaration(job, given)

        def ties = [Mark::KEY]

        def push_fields = options

        def on_push(push)
          return unless push.new? && push.jobs.any? { Mark.needed_by?(_1) }

          schedule = SCHEDULES.current
          push.stored = push.stored.map { |job| Mark.needed_by?(job) ? debounced(job, push, schedule) : job }
          schedule.watch(push)
        end

        def boot_warnings = ("another gem has the option debounce, and keeps it" if Periods.displaced?)

        def job_fields = [Mark::KEY]

        def before_perform(execution, _instance) = (!execution.own_fetch? || Turn.take(execution)) && yield

        def on_end(job, outcome, next_run)
          mark = job[Mark::KEY] or return
          goes_on = next_run || (outcome in :returned | :abandoned | :retried)
          [[:debounce, mark.to_s, *([next_run.to_f - Time.now.to_f, 0].max if goes_on)]]
        end

        private

        def debounced(job, push, schedule)
          job = job.merge(Mark::KEY => Mark.for(job))
          return job if job.key?("at")

          quiet, longest = Periods.of(job)
          job["at"] = Time.now.to_f + quiet
          # A unique lock would drop the push that has the last arguments.
          job["unique_for"] = false if job["unique_for"]
          job[Expiry::DEADLINE] += quiet if job[Expiry::DEADLINE].is_a?(Numeric)
          schedule.add(push, job, longest - quiet)
          job
        end
      end
    end
    private_constant :Debounce
  end
end
