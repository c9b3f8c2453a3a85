# frozen_string_literal: true

require "time"

module Sidekiq
  module Oxide
    class CLI
      class Status < Command
        MOST_QUEUES_NAMED = 5
        MOST_RECOVERED_JOBS = 25

        usage "status", "Show queues, pauses, failed jobs, processes, recoveries and cron"
        option "--json", "print JSON"

        def run
          @status = Oxide.status
          return puts JSON.pretty_generate(@status) if options[:json]

          @alive, @dead = @status["processes"].partition { |process| process["alive"] }
          parts = [queues, paused_classes, sets, limits, processes, *sizes, stock_workers, dead_processes, recoveries,
                   cron]
          puts parts.join("\n\n")
        end

        private

        def queues
          table("Queues", ["NAME", "SIZE", "LATENCY", "STATE", "WAITING FOR A TURN"], @status["queues"]) do |queue|
            [queue["name"], number(queue["size"]), duration(queue["latency"]), queue["paused"] ? "paused" : "open",
             number(queue["waiting_for_turn"])]
          end
        end

        def paused_classes
          table("Paused classes", %w[NAME HELD LATENCY], @status["paused_classes"]) do |paused|
            [paused["name"], number(paused["waiting"]), duration(paused["latency"])]
          end
        end

        def sets
          sizes = @status["sets"]
          text = table("Sets", %w[NAME SIZE], sizes.to_a) { |name, size| [name, number(size)] }
          any_failed = sizes.values_at("retry", "dead").any? { _1&.positive? }
          any_failed ? "#{text}\n  `sidekiq-oxide failures` shows what has failed" : text
        end

        def limits
          text = table("Limits with waiting jobs", %w[NAME WAITING LATENCY], @status["limits"]) do |limit|
            [limit["name"], number(limit["waiting"]), duration(limit["latency"])]
          end
          stopped = Limits::Order::WaitingKey.stopped_count
          stopped.zero? ? text : "#{text}\n  Stopped keys: #{number(stopped)}. `sidekiq-oxide keys` lists them"
        end

        def processes
          table("Processes", ["IDENTITY", "LAST HEARD", "RUNNING", "BUFFERED", "STATE"], @alive) do |process|
            [process["identity"], ago(process["lease_age"]), *process.values_at("running", "buffered"), state(process)]
          end
        end

        # Nil unless some worker has `max_concurrency`.
        def sizes
          sized = @alive.flat_map { |process| [process].product(process["capsules"].select { _1["bound"] }) }
          return if sized.empty?

          table("Threads", ["IDENTITY", "CAPSULE", "RUNNING", "SIZE", "BOUND BY"], sized) do |process, capsule|
            [process["identity"], *capsule.values_at("name", "running", "threads", "bound")]
          end
        end

        def stock_workers
          headings = ["IDENTITY", "LAST HEARD", "RUNNING", "STATE", "QUEUES"]
          table("Workers that do not run the gem", headings, @status["stock_workers"]) do |worker|
            [worker["identity"], ago(worker["heartbeat_age"]), worker["running"], state(worker),
             queue_names(worker["queues"])]
          end
        end

        def dead_processes
          table("Dead processes", ["IDENTITY", "LAST HEARD", "JOBS HELD"], @dead) do |process|
            [process["identity"], ago(process["lease_age"]), number(process["jobs"])]
          end
        end

        def recoveries
          records = @status["incidents"].select { _1["kind"] == "recovery" }
          listed = records.flat_map { [_1].product(_1["jobs"]) }.first(MOST_RECOVERED_JOBS)
          text = table("Jobs recovered in the last 7 days", %w[WHEN FROM JID CLASS QUEUE AGE], listed) do |record, job|
            [time(record["at"]), record["process"], *job.values_at("jid", "class", "queue").map { _1 || "-" },
             duration(job["age"])]
          end
          others = records.sum { _1["count"] } - listed.size
          others.positive? ? "#{text}\n  and #{number(others)} more; --json has the whole record" : text
        end

        def cron
          table("Cron", ["NAME", "SCHEDULE", "ZONE", "LAST RUN", "NEXT RUN", "STATE"], @status["cron"]) do |entry|
            [*entry.values_at("name", "cron"), entry["zone"] || "system", time(entry["last_run"]),
             time(entry["next_run"]), cron_state(entry)]
          end
        end

        def cron_state(entry)
          state = case entry["state"]
                  when "disabled" then "disabled by #{entry["disabled_by"] == "file" ? "its status" : "an operator"}"
                  when "failing" then "failing: #{entry["error"]}"
                  when "overdue" then "overdue by #{duration(entry["overdue"])}"
                  else entry["state"].tr("_", " ")
                  end
          is_late = entry["state"] == "no_poller" && entry["overdue"].positive?
          state += ", and overdue by #{duration(entry["overdue"].ceil)}" if is_late
          requested = entry["run_requested"] && entry["state"] != "run_requested"
          [("added at run time" if entry["added"]), ("run requested" if requested), state].compact.join("; ")
        end

        def state(process) = process["quiet"] ? "quiet" : "alive"

        def queue_names(names)
          others = names.size - MOST_QUEUES_NAMED
          "#{names.first(MOST_QUEUES_NAMED).join(", ")}#{" and #{others} more" if others.positive?}"
        end

        def number(count) = count ? Core::Readable.number(count) : "-"

        def duration(seconds) = seconds ? Core::Readable.duration(seconds) : "-"

        def ago(seconds) = seconds ? "#{duration(seconds)} ago" : "-"

        def time(second) = second ? Time.at(second).utc.iso8601 : "-"
      end
    end
  end
end
