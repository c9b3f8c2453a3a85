# frozen_string_literal: true

require_relative "lock"

module Sidekiq
  module Oxide
    module Unique
      # Under Sidekiq::Testing, a lock's owner is a job that is in a fake queue or running. So clearing the jobs clears
      # the locks.
      module FakeLocks
        # The digests that have been pushed since the fake queues were last empty. No other needs a search of them.
        @pushed = {}

        class << self
          def guard(push)
            twins = Hash.new { |all, digest| all[digest] = [] }
            push.jobs.select { Lock.needed_by?(_1) }.each do |job|
              job[Lock::KEY] = Lock.name_for(job)
              earlier = twins[Lock.digest_in(job)]
              twin = stand_in(job, earlier)
              twin ? push.drop(job["jid"], twin["jid"]) : earlier << job
            end
            @pushed.clear if queues.all?(&:empty?)
            push.jobs.each { |job| @pushed[Lock.digest_in(job)] = true }
          end

          # A push that is dropped here moves the deadline in its twin's own hash.
          def spares?(_job) = false

          private

          # The job for which this one is dropped, if any. `earlier` has its twins in the same push.
          def stand_in(job, earlier)
            terms = Unique::Terms.in_lock(job[Lock::KEY])
            twin = [*earlier, *owners(Lock.digest_in(job))].find { terms.met_by?(_1[Lock::KEY]) }
            extend_deadline(twin, terms.deadline / 1000.0) if twin&.key?("expires_in") && terms.deadline
            twin
          end

          def owners(digest)
            # Of twins that run inside one another, the innermost has taken the lock over.
            [running_jobs.uniq { Lock.digest_in(_1) }, *(queues if @pushed.key?(digest))].flat_map do |jobs|
              jobs.select { |job| job[Lock::KEY]&.start_with?(digest) && !lapsed?(job) }
            end
          end

          # The job that is running here and those that it runs inside, where they still have their locks.
          def running_jobs
            inline = Enumerator.produce(Core::Execution.current, &:outer).take_while { _1&.inline? }
            inline.reject(&:outcome).map(&:job_hash).reject { Lock.until_start?(_1) }
          end

          def queues = Sidekiq::Queues.jobs_by_queue.values

          def lapsed?(job)
            due = job["at"] || (Core::Compat.milliseconds? ? job["created_at"] / 1000.0 : job["created_at"])
            deadline = Unique::Terms.in_lock(job[Lock::KEY]).deadline
            Time.now.to_f >= [due + job["unique_for"].to_f, *deadline&.fdiv(1000)].min
          end

          def extend_deadline(job, deadline) = job[Expiry::DEADLINE] = [*job[Expiry::DEADLINE], deadline].max
        end
      end
    end
  end
end
