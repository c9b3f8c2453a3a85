# frozen_string_literal: true

require_relative "unique/enqueue_status"
require_relative "unique/fake_locks"
require_relative "unique/lock"
require_relative "unique/moved_entry"
require_relative "unique/redis_locks"
require_relative "unique/turn"

module Sidekiq
  module Oxide
    # `sidekiq_options unique_for:, unique_until:`
    module Unique
      LOCKS = Core::Backend.new(live: RedisLocks, test: FakeLocks)

      class << self
        def install_in_api = Core::Patches.apply(Sidekiq::SortedEntry, MovedEntry)

        def options = %w[unique_for]

        def check_options(job)
          return unless Lock.wanted_by?(job)

          Core::JobOptions.check_life(job, "unique_for")
          check_until(job)
        end

        def check_declaration(job, given)
          return if Lock.displaced? || !given.include?("unique_until")

          Core::JobOptions.refuse_alone(job, "unique_until", "unique_for")
          check_until(job) if job["unique_for"]
        end

        def acts_in_tests?(job) = job["unique_for"]

        def ties = [Lock::KEY]

        def push_fields = options

        def on_push(push)
          return unless push.jobs.any? { _1["unique_for"] }

          push.listeners << method(:note_push)
          LOCKS.current.guard(push)
        end

        def boot_warnings = ("Sidekiq Enterprise is loaded, and keeps unique_for and encrypt" if Lock.displaced?)

        def job_fields = [Lock::KEY]

        def on_start(execution) = (execution.attach(Turn) unless execution.inline?)

        def before_perform(execution, _instance) = (execution.inline? || execution.part(Turn).take) && yield

        def spares_expired?(execution) = execution.process && Lock.spares?(execution.job_hash)

        # A job that will run again keeps its lock for as long as a newly scheduled one would. The lock is left as it is
        # if the job goes back to its queue, or if its retry was written apart from the ack, at a time not known here.
        def on_end(job, outcome, next_run)
          return if !job.key?(Lock::KEY) || (outcome in :returned | :abandoned) || (outcome == :retried && !next_run)

          [[:lock, job[Lock::KEY].to_s, next_run ? Lock.life_until_start(job, next_run) : 0]]
        end

        private

        def check_until(job)
          return if job["unique_until"]&.to_s in "success" | "start" | nil

          Core::JobOptions.refuse(job, "unique_until", ":success or :start")
        end

        def note_push(written, dropped)
          written.each { EnqueueStatus.note(_1, true) }
          dropped.each do |job, owner|
            job_class = Core::Payload.class_name(job)
            Core::Report.info("a #{job_class} is not pushed, because job #{owner} holds its unique lock")
            Core::Backend.process&.count_duplicate(job["queue"].to_s, Core::Payload.label(job))
            EnqueueStatus.note(job, false)
          end
        end
      end
    end
    private_constant :Unique
  end
end
