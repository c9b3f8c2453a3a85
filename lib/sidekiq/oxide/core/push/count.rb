# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      class Push
        # The last step of a push: it counts the new jobs that are written.
        module Count
          class << self
            def on_push(push) = (push.listeners << self if push.new?)

            def call(jobs, _dropped) = jobs.group_by { Payload.class_of(_1) }.each_value { of_one_class(_1) }

            # Middleware may have sent some of them to other queues.
            def of_one_class(jobs)
              process = Backend.process or return
              job_class = Payload.class_name(jobs.first)
              return process.count_enqueued(jobs.first["queue"].to_s, job_class, 1) if jobs.size == 1

              counts = jobs.map { _1["queue"] }.tally
              counts.each { |queue, count| process.count_enqueued(queue.to_s, job_class, count) }
            end
          end
        end
      end
    end
  end
end
