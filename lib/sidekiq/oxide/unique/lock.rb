# frozen_string_literal: true

require_relative "fingerprint"
require_relative "terms"

module Sidekiq
  module Oxide
    module Unique
      # The lock of a job with `unique_for`, which the job carries as "digest:jid", with any Unique::Terms after that.
      module Lock
        KEY = "oxide_lock"
        EDIT = Core::RedisScript.new("unique/edit")
        SHORTEST_LIFE = 0.001

        class << self
          # Sidekiq Enterprise has an option of the same name.
          def displaced? = defined?(Sidekiq::Enterprise)

          def wanted_by?(job) = job["unique_for"] && !displaced?

          # A job that Sidekiq pushes again has left its set, and must never be dropped. So it takes no lock.
          #
          # A plugin may push a copy of the running job's hash, under a new jid. That is a new job, whatever it carries.
          def needed_by?(job)
            execution = Core::Execution.current
            return false if !wanted_by?(job) || execution&.successor&.is?(job)

            job.key?(KEY) ? copy_of_running?(job, execution) : Core::Push.new_job?(job)
          end

          def name_for(job)
            digest = Unique::Fingerprint.of(job)
            pusher = Turn.carried_lock
            "#{digest}:#{job["jid"]}#{Unique::Terms.for_push(job, (pusher if pusher&.start_with?("#{digest}:")))}"
          end

          def digest_in(job) = job[KEY].to_s[/\A\h*/]

          def until_start?(job) = job.key?(KEY) && job["unique_until"].to_s == "start"

          # In seconds from now, for a job that is due at this time.
          def life(job, due = nil)
            span = job["unique_for"].is_a?(Numeric) ? job["unique_for"].to_f : 0
            (span + [due.to_f - Time.now.to_f, 0].max).clamp(SHORTEST_LIFE, Core::JobOptions::LONGEST_LIFE)
          end

          # The same for a job that has yet to start, and may expire first. Zero if it is sure to.
          def life_until_start(job, due)
            deadline = deadline(job) or return life(job, due)
            now = Time.now.to_f
            deadline > [due.to_f, now].max ? [life(job, due), deadline - now].min : 0
          end

          # Under Sidekiq::Testing no deadline is stamped on a job.
          def deadline(job)
            span, stamp, due = job.values_at("expires_in", Expiry::DEADLINE, "at")
            return unless span.is_a?(Numeric)

            stamp.is_a?(Numeric) ? stamp : (due || Time.now).to_f + span
          end

          # For a job that is now due at another time.
          def move(job, due) = edit(job, life_until_start(job, due))

          # Whether a job that is past its deadline must run all the same, for a later push that was dropped in its
          # favour. If not, its lock ends here.
          def spares?(job) = job.key?(KEY) && LOCKS.current.spares?(job)

          def expire(job) = edit(job, 0, expired_at: Time.now.to_f * 1000) == 1

          # For a job that another gem's fetcher took.
          def note_start(job) = until_start?(job) ? edit(job, 0) : edit(job, life(job), is_starting: true)

          private

          def edit(job, life, **) = EDIT.call(lock: job[KEY].to_s, life: (life * 1000).ceil, **)

          def copy_of_running?(job, execution)
            job[KEY] == Turn.carried_lock && job["jid"] != execution.job_hash["jid"]
          end
        end
      end
    end
  end
end
