# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      class Jobs < Command
        usage "jobs", "List the jobs that are running, oldest first"
        option "--backtrace", "show where each job is now"
        option "--json", "print JSON"

        def run
          backtrace = options.key?(:backtrace)
          return puts JSON.pretty_generate(Oxide.running_jobs(backtrace:)) if options[:json]

          listing = Running::Jobs.list(backtrace:)
          puts text(listing.jobs)
          listing.unanswered.each do |identity|
            warn "sidekiq-oxide: #{printable(identity)} did not answer, so its jobs are not listed"
          end
        end

        private

        def text(jobs)
          lines = table("Running jobs", %w[TIME CLASS JID QUEUE PROCESS STATE], jobs) do |job|
            state = job.holds_gvl ? "#{job.state}, holds the GVL" : job.state
            [format("%.1fs", job.seconds), job.class_name, job.jid, job.queue, job.process, state]
          end.lines
          return lines unless options[:backtrace]

          lines.first(2) + lines.drop(2).zip(jobs).flat_map { |line, job| [line, *backtrace(job)] }
        end

        def backtrace(job)
          (job.backtrace || ["(no backtrace: Ruby did not answer in time)"]).map { |line| "      #{printable(line)}" }
        end
      end
    end
  end
end
