# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Running
      # The jobs that are running across the fleet. Any process may ask, and has its answer within a second.
      module Jobs
        # `state` is "running", "stuck", "timed_out", "cancelled" or "hung". `backtrace` is nil unless it was asked for
        # and Ruby was free to give it.
        Entry = Data.define(:jid, :class_name, :queue, :process, :seconds, :state, :holds_gvl, :backtrace)
        # `jobs` are oldest first. `unanswered` has the identities of the workers whose jobs are missing from them.
        Listing = Data.define(:jobs, :unanswered) do
          # A job on which a request to stop has no effect.
          def unstoppable = jobs.find { _1.state == "hung" || _1.holds_gvl }
        end

        class << self
          def list(backtrace: false, jid: nil)
            json = Core::Instance.current.with_pool { Native::Watchdog.running_jobs(_1, jid, backtrace) }
            listing = JSON.parse(json, symbolize_names: true)
            jobs = listing[:jobs].map { |job| Entry.new(**job.transform_keys(class: :class_name)) }
            Listing.new(jobs:, unanswered: listing[:unanswered])
          end

          # Whether a running job was found. It ends a little later; see `src/features/running/escalation.rs`.
          def cancel(jid) = Core::Instance.current.with_pool_via { Native::Watchdog.cancel_running_job(_1, jid) }
        end
      end
    end
  end
end
