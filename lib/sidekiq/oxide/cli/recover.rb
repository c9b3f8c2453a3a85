# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      class Recover < Command
        usage "recover", "Return every dead process's jobs, and remove its keys"
        audited

        def run
          recovered = JSON.parse(Core::Instance.current.with_pool { Native::Fleet.recover(_1) })
          audit.count = recovered.sum { |_owner, jobs| jobs.size }
          recovered.each { |owner, jobs| puts recovery(owner, jobs) }
          puts "No process has a lapsed lease" if recovered.empty?
          alive = Core::Instance.current.status["processes"].count { |process| process["alive"] }
          return if alive.zero?

          puts "Left alone: #{alive} with a current lease. One that has just died lapses within its lease"
        end

        private

        def recovery(owner, jobs)
          title = "Recovered #{Core::Readable.count(jobs.size, "job")} from #{printable(owner)}"
          return title if jobs.empty?

          table(title, %w[JID CLASS QUEUE AGE], jobs) do |job|
            age = Core::Readable.duration(job["age"]) if job["age"]
            [*job.values_at("jid", "class", "queue"), age].map { _1 || "-" }
          end
        end
      end
    end
  end
end
