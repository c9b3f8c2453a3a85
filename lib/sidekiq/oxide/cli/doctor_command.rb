# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      class DoctorCommand < Command
        usage "doctor", "Say what to change in the app, its Redis and its workers, and why"
        option "--json", "print JSON"

        def self.needs_server_settings? = true

        def run
          findings = Oxide.doctor
          puts options[:json] ? JSON.pretty_generate({ findings: findings.map(&:to_h) }) : text(findings)
          $stdout.flush
          losses = findings.count(&:loses_jobs)
          raise Error, "#{Core::Readable.count(losses, "finding")} can lose a job" if losses.positive?
        end

        private

        def text(findings)
          parts = findings.map do |finding|
            "#{finding.loses_jobs ? "CAN LOSE JOBS" : "Advice"}: #{printable(finding.problem)}\n  #{finding.remedy}"
          end
          parts << "Nothing needs a change." if findings.empty?
          parts << "The app's own settings and classes were not checked; give -r for that." unless options[:require]
          parts.join("\n\n")
        end
      end
    end
  end
end
