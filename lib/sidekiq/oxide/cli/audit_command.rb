# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      # Named so that `Audit` still means Oxide's module in the other commands.
      class AuditCommand < Command
        HEADINGS = %w[WHEN WHO FROM ACTION COUNT SUBJECT].freeze

        usage "audit", "List what was done with the Web UI and this command, newest first"
        option "--json", "print JSON"

        def run
          entries = Audit.entries
          puts options[:json] ? JSON.pretty_generate(entries) : table("Actions", HEADINGS, entries) { row(_1) }
        end

        private

        def row(entry)
          action = [entry["action"], *("(stopped by #{entry["stopped_by"]})" if entry["stopped_by"])].join(" ")
          [Time.at(entry["at"]).utc.strftime("%F %T UTC"), entry["who"] || "-", "#{entry["via"]} #{entry["from"]}",
           action, entry["count"] ? Core::Readable.number(entry["count"]) : "-", entry["subject"]]
        end
      end
    end
  end
end
