# frozen_string_literal: true

require_relative "../failures"

module Sidekiq
  module Oxide
    class CLI
      # Named so that `Failures` still means Oxide's module in the other commands.
      class FailuresCommand < Command
        HEADINGS = ["CLASS", "ERROR", "RETRY", "DEAD", "FIRST FAILED", "LAST FAILED", "EXAMPLE"].freeze
        LONGEST_MESSAGE = 100

        usage "failures", "Group the retry and dead sets by class and error"
        option "--class CLASS", "only jobs of this class"
        option "--json", "print JSON"

        def run
          summary = Failures.summary(job_class: options[:class])
          return puts JSON.pretty_generate(summary) if options[:json]

          groups, ungrouped = summary.values_at("groups", "ungrouped")
          puts table("Failures", HEADINGS, groups) { row(_1) }
          groups.select { _1["held"].positive? }.each { puts held(_1) }
          puts "Not shown: #{Core::Readable.count(ungrouped, "job")} in further groups" if ungrouped.positive?
        end

        private

        def row(group)
          [*group.values_at("class", "error"), *group.values_at("retry", "dead").map { Core::Readable.number(_1) },
           ago(group["first_at"]), ago(group["last_at"]), example(group["example"])]
        end

        def held(group)
          printable("Also held by a pause: #{Core::Readable.count(group["held"], "job")} of " \
                    "#{group["class"]} with #{group["error"]}")
        end

        def ago(time) = time ? "#{Core::Readable.duration(Time.now.to_f - time)} ago" : "-"

        def example(job)
          message = job["message"]
          message = "#{message[0, LONGEST_MESSAGE]}..." if message && message.size > LONGEST_MESSAGE
          [job["jid"], message].compact.join(": ")
        end
      end
    end
  end
end
