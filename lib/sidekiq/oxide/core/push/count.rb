# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      class Push
        # The last step of a push: it counts the new jobs that are written.
        module Count
          class << self
            def on_push(push) = (push.listeners << self if push.new?)

            def call(jobs, _dropped)
              jobs.one? ? of_one_class(jobs) : jobs.group_by { Payload.class_of(_1) }.each_value { of_one_class(_1) }
            end

            # Middleware may have sent some of them to other queues. Only Active Jobs of one class differ in label.
            def of_one_class(jobs)
              process = Backend.process or return
              first = jobs.first
              return process.count_enqueued(first["queue"].to_s, Payload.label(first), 1) if jobs.size == 1

              by_label = first["wrapped"] ? jobs.group_by { Payload.label(_1) } : { Payload.label(first) => jobs }
              by_label.each do |label, alike|
                alike.map { _1["queue"] }.tally.each { |queue, count| process.count_enqueued(queue.to_s, label, count) }
              end
            end
          end
        end
      end
    end
  end
end
