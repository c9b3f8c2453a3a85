# frozen_string_literal: true

require "English"

require_relative "../batch"

module Sidekiq
  module Oxide
    class Batch
      # The steps of batches. They are not on Batch itself, whose methods are public.
      module Feature
        def self.on_require(_settings) = JobMethods.install

        def self.ties = [Membership::KEY]

        def self.on_push_scope = Core::Push::StoredJobs.watch

        # A job's successor stays in its batch, and so does a scheduled member that the API queues.
        def self.on_push(push)
          block = JobsBlock.current
          job = push.jobs.first
          return Membership.note_error(job, $ERROR_INFO) if Core::Execution.current&.successor&.is?(job)
          return if !block || Core::Push::StoredJobs.in?(push) || Membership.member?(job)

          block.accept(Additions::Jobs.new(push))
          :taken
        end

        def self.boot_warnings = JobMethods.displaced.map { "another gem defines #{_1}, and keeps it" }

        def self.job_fields = [Membership::KEY]

        def self.same_job?(pushed, job) = job.key?(Membership::KEY) && pushed[Membership::KEY] == job[Membership::KEY]

        def self.on_end(job, outcome, next_run)
          Membership.progress(job, outcome, !next_run.nil?) if job[Membership::KEY]
        end

        def self.apply_effects(effects)
          progress = effects.filter_map { |kind, *details| details if kind == :progress }
          Store.current.note_progress(progress) if progress.any?
        end
      end
    end
  end
end
