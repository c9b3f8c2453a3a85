# frozen_string_literal: true

require_relative "../queued_jobs"

module Sidekiq
  module Oxide
    module Plugins
      # sidekiq-unique-jobs drops an `until_and_while_executing` job whose queue lock it cannot free.
      # A recovered job freed that lock in its first run, and still owns the run lock.
      module UniqueJobs
        # The reaper frees each lock whose job is in no queue, in no sorted set and on no Busy page. A job that is
        # buffered, awaits recovery or is set aside is only in our keys. A twin would get in, and the job be dropped.
        module Reaper
          DIGEST = /"lock_digest":"([^"]+)"/

          class << self
            def install
              return unless defined?(SidekiqUniqueJobs::Orphans::Reaper)

              # Version 9 has only the one class.
              orphans = SidekiqUniqueJobs::Orphans
              reaper = orphans.const_defined?(:RubyReaper, false) ? orphans::RubyReaper : orphans::Reaper
              reaper.prepend(self) if Core::Compat.defines?(reaper, :belongs_to_job?)
            end

            # The hashes of the digests that such jobs have. Two digests with one hash only keep a lock longer.
            # The payloads are searched and not parsed, since one of them may be what killed its process.
            def hidden_digests
              found = Set.new
              note = ->(payload, _list = nil) { payload.b.scan(DIGEST) { |(digest)| found << digest.hash } }
              # A job moves between the two both ways.
              each_working(&note)
              QueuedJobs.all.each { |jobs| jobs.each(QueuedJobs::SET_ASIDE, &note) }
              each_working(&note)
              found
            end

            def hash_of(digest) = digest.delete_suffix(":RUN").b.hash

            private

            def each_working(&block)
              owners = Sidekiq.redis { _1.call("ZRANGE", Native::Keys::LEASES, 0, -1) }
              owners.each do |owner|
                Sidekiq.redis { _1.call("HVALS", "#{Native::Keys::WORKING_PREFIX}#{owner}") }.each(&block)
              end
            end
          end

          # The gem makes a new reaper for each pass, so a pass reads our keys once before its search.
          def belongs_to_job?(*, digest) = oxide_hidden_digests.include?(Reaper.hash_of(digest)) || super

          def orphans = oxide_confirm(super)

          # The gem ends a pass after a time, which reading a long backlog would use up before the first lock.
          def timeout? = Core::Clock.monotonic > (@oxide_deadline || 0) && super

          private

          # The name in version 9.
          def find_orphans(connection) = oxide_confirm(super, connection)

          def oxide_hidden_digests
            @oxide_hidden_digests ||= Reaper.hidden_digests.tap do
              @oxide_deadline = Core::Clock.monotonic + SidekiqUniqueJobs.config.reaper_timeout
            end
          end

          # A job can move either way while the gem searches, so what it did not find is looked for once more.
          def oxide_confirm(digests, *connection)
            @oxide_hidden_digests = nil
            digests.reject { |digest| belongs_to_job?(*connection, digest) }
          end
        end

        # `on_conflict: :replace` drops the new job unless it finds the old one, and looks only in Sidekiq's keys.
        module Replace
          def self.install
            SidekiqUniqueJobs::OnConflict::Replace.prepend(self) if defined?(SidekiqUniqueJobs::OnConflict::Replace)
          end

          def delete_job_by_digest = super || oxide_delete_set_aside

          private

          def oxide_delete_set_aside
            QueuedJobs.of(queue.to_s)&.each(QueuedJobs::SET_ASIDE) do |payload, _list|
              return payload if payload.b.include?(lock_digest.b) && Sidekiq::JobRecord.new(payload, queue).delete
            end
            nil
          end
        end

        def self.loaded? = defined?(SidekiqUniqueJobs::Locksmith)

        # The gem unlocks only for the jid that owns the lock, so a twin's stays.
        def self.free_lock(job)
          SidekiqUniqueJobs::Locksmith.new(job).unlock if job["lock_digest"] && job["lock"] != "until_expired"
        end

        def self.install
          return unless defined?(SidekiqUniqueJobs::Lock::UntilAndWhileExecuting)

          lock = SidekiqUniqueJobs::Lock::UntilAndWhileExecuting
          lock.prepend(self) if %i[runtime_lock ensure_relocked].all? { lock.private_method_defined?(_1) }
        end

        def execute(&job)
          return super unless runtime_lock.locksmith.locked?

          ensure_relocked { runtime_lock.execute(&job) }
        end
      end
    end
  end
end
