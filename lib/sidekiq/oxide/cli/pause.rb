# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      class Pause < Command
        usage "pause QUEUE...", "Have every worker stop taking from the queues, or hold back one class"
        audited
        option "--class CLASS", "this job class, in place of queues"

        def run(*queues)
          job_class = options[:class]
          raise Error, "pause needs at least one queue, or --class" if queues.empty? && !job_class
          raise Error, "pause takes queues or --class, and not both" if queues.any? && job_class

          return pause_class(Pausing::PausedClasses.name_of(job_class)) if job_class

          queues.each { |queue| pause_queue(Pausing::PausedQueues.name_of(queue)) }
        end

        private

        def pause_queue(name) = report(name, Pausing::PausedQueues.add(name), Pausing::PauseWarnings.for_queue(name))

        def pause_class(name) = report(name, Pausing::PausedClasses.add(name), Pausing::PauseWarnings.for_class(name))

        def report(name, is_new, warnings)
          audit.count += 1 if is_new
          puts "#{printable(name)} #{is_new ? "is paused" : "was paused already"}"
          $stdout.flush
          warnings.each { |warning| warn "sidekiq-oxide: warning: #{warning}" }
        end
      end
    end
  end
end
