# frozen_string_literal: true

require_relative "../cancelled_job"
require_relative "../found_job"
require_relative "../limits"
require_relative "../progress_reports"
require_relative "reason"

module Sidekiq
  module Oxide
    module Finding
      # A job that is in one of the Places, and what that place tells of it.
      class Stored
        # Nil for an entry that is no job.
        def self.read(entry)
          job = Core::Burial.parse(String.new(entry.payload, encoding: "UTF-8").scrub)
          new(entry, job) if job && job["jid"].is_a?(String) && job["class"] != CancelledJob.name
        end

        attr_reader :entry, :job

        def initialize(entry, job)
          @entry = entry
          @job = job
        end

        def jid = job["jid"]

        def place = entry.place

        def state = place.state

        def queue = place.process? ? entry.mark.split(":", 3).last : place.queue || job["queue"]

        def at = (Time.at(entry.mark.to_f) if place.kind == "set" && entry.mark.to_f.finite?)

        # Sidekiq 7 stamps in seconds, and 8 in milliseconds. An Active Job's successor counts as the job that it was.
        def created_at
          is_successor = Core::ActiveJobSupport.data(job)&.fetch("provider_job_id", nil)
          stamp = job["created_at"].is_a?(Numeric) && !is_successor ? job["created_at"].to_f : 0.0
          stamp > 1e11 ? stamp / 1000 : stamp
        end

        def worker = (place.name if place.process?)

        def progress = ProgressReports.read(worker, entry.mark)

        def reason = Reason.new(self).sentence

        # The one that it is in, or whose slots it has. An ordered job's is named with its line's semaphore too.
        def wait_list
          marked = job[Limits::Order::KEY].to_s.split(" ", 3)[2]
          return marked.sub(" ~", "") if marked

          list = place.name if place.kind == "wait_list"
          list = Sidekiq.redis { _1.call("HGET", "#{Native::Keys::GRANTS_PREFIX}#{worker}", entry.mark) } if worker
          list unless list&.start_with?(Limits::Rules::UNCLASSIFIED)
        end
      end
    end
  end
end
