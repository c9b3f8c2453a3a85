# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      class Cancel < Command
        usage "cancel JID...", "End the jobs, wherever they are, without a retry"
        audited

        ANSWERS = {
          running: "was running, and has been told to stop",
          fetched: "was not found running. A worker had fetched it, and it will not start from now on",
          queued: "was queued, and is cancelled",
          scheduled: "was scheduled, and is cancelled",
          retrying: "was waiting for a retry, and is cancelled",
          waiting: "was waiting for a limit or a turn, and is cancelled",
          held: "was held for its paused class, and is cancelled"
        }.freeze

        def run(*jids)
          raise Error, "cancel needs at least one jid" if jids.empty?

          states = jids.uniq.to_h { |jid| [jid, cancel(jid)] }
          warn_of_other_workers if states.value?(nil) || states.value?(:fetched)
          missing = states.keys.reject { |jid| states[jid] }
          return if missing.empty?

          raise Error, "found no running or stored job #{missing.join(", ")}. If one is fetched within a day, " \
                       "it is dropped"
        end

        private

        def cancel(jid)
          state = Oxide.cancel(jid) or return
          audit.count += 1
          hung = Running::Jobs.list(jid:).unstoppable if state == :running
          answer = hung && "is cancelled, but does not stop. Its worker needs a restart: #{printable(hung.process)}"
          puts "#{jid} #{answer || ANSWERS.fetch(state)}"
          state
        end

        def warn_of_other_workers
          workers = Pausing::WorkerFetches.new.without_own_fetch
          return if workers.empty?

          warn "sidekiq-oxide: warning: workers without this gem's fetch may still run a cancelled job: " \
               "#{Pausing::WorkerFetches.list(workers)}"
        end
      end
    end
  end
end
