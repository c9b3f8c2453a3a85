# frozen_string_literal: true

require "time"

module Sidekiq
  module Oxide
    class CLI
      # The fleet's status as tables of text.
      class Status
        def initialize(status)
          @status = status
          @alive, @dead = status["processes"].partition { |process| process["alive"] }
        end

        def to_s = [queues, limits, processes, dead_processes, cron].join("\n\n")

        private

        def queues
          table("Queues", ["NAME", "SIZE", "LATENCY", "STATE", "WAITING FOR A TURN"], @status["queues"]) do |queue|
            [queue["name"], queue["size"], seconds(queue["latency"]), queue["paused"] ? "paused" : "open",
             queue["waiting_for_turn"]]
          end
        end

        def limits
          table("Limits with waiting jobs", %w[NAME WAITING LATENCY], @status["limits"]) do |limit|
            [limit["name"], limit["waiting"], seconds(limit["latency"])]
          end
        end

        def processes
          table("Processes", ["IDENTITY", "LEASE AGE", "RUNNING", "BUFFERED", "STATE"], @alive) do |process|
            [process["identity"], seconds(process["lease_age"]), *process.values_at("running", "buffered"),
             process["quiet"] ? "quiet" : "alive"]
          end
        end

        def dead_processes
          table("Dead processes", ["IDENTITY", "LEASE AGE", "JOBS HELD"], @dead) do |process|
            [process["identity"], seconds(process["lease_age"]), process["jobs"]]
          end
        end

        def cron
          table("Cron", ["NAME", "SCHEDULE", "LAST RUN", "NEXT RUN", "OVERDUE"], @status["cron"]) do |entry|
            next_run = entry["enabled"] ? time(entry["next_run"]) : "disabled"
            [*entry.values_at("name", "cron"), time(entry["last_run"]), next_run, seconds(entry["overdue"])]
          end
        end

        def table(title, headings, items, &)
          return "#{title}: none" if items.empty?

          rows = [headings, *items.map(&)].map { |row| row.map { |cell| printable(cell.to_s) } }
          widths = rows.transpose.map { |column| column.map(&:size).max }
          lines = rows.map { |row| row.zip(widths).map { |cell, width| cell.ljust(width) }.join("  ").rstrip }
          [title, *lines].join("\n  ")
        end

        # A name must not move the terminal's cursor.
        def printable(text) = text.gsub(/[[:cntrl:]]/) { |control| control.dump[1..-2] }

        def seconds(value) = value ? format("%.1fs", value) : "-"

        def time(second) = second ? Time.at(second).utc.iso8601 : "-"
      end
    end
  end
end
