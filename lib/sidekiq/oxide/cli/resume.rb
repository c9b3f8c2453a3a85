# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      class Resume < Command
        usage "resume QUEUE...", "Undo pause"
        audited
        option "--class CLASS", "this job class, in place of queues"

        def run(*queues)
          job_class = options[:class]
          raise Error, "resume needs at least one queue, or --class" if queues.empty? && !job_class
          raise Error, "resume takes queues or --class, and not both" if queues.any? && job_class

          return report(job_class, Oxide.resume_class(job_class)) if job_class

          queues.each { |queue| report(queue, Oxide.resume(queue)) }
        end

        private

        def report(name, was_paused)
          audit.count += 1 if was_paused
          puts "#{printable(name)} #{was_paused ? "is resumed" : "was not paused"}"
        end
      end
    end
  end
end
