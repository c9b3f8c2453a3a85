# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      class Push
        # Knows a job that was stored already, for the steps that may put a push off and then drop it. The payload of a
        # scheduled job is just like a new one's once the client has filled that in, so this looks before it does.
        module StoredJobs
          # By the very string that is the job's jid, for as long as its push lives.
          @jids = ObjectSpace::WeakMap.new

          # For Sidekiq::JobUtil.
          module JobUtil
            def normalize_item(item) = super.tap { StoredJobs.note(_1) if item["jid"] && item["created_at"] }
          end

          class << self
            def watch = Patches.apply(Sidekiq::JobUtil, JobUtil)

            def note(job) = @jids[job["jid"]] = true

            def in?(push) = !push.new? || @jids.key?(push.jobs.first["jid"])
          end
        end
      end
    end
  end
end
