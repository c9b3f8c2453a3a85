# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      class Release < Command
        usage "release", "Return the jobs that wait for a limit, a turn or a paused class to their queues"
        audited

        def run
          queues = QueuedJobs.all.map(&:name).sort
          puts "No job is waiting" if queues.empty?
          open = queues - Oxide.paused
          diverted = diverting.positive? ? open & Limits::WaitingJobs.queues : []
          held = open & queues_held_again
          unfinished = (queues - diverted - held).reject { |queue| release(queue) }
          refuse(diverted) if diverted.any?
          refuse_held(held) if held.any?
          ask_for_another_run(unfinished) if unfinished.any?
        end

        private

        # False if more jobs could follow.
        def release(queue)
          count, has_holder = Limits::WaitingJobs.release(queue)
          audit.count += count
          puts "Returned #{Core::Readable.count(count, "job")} to #{printable(queue)}"
          !has_holder
        end

        def queues_held_again
          paused = Pausing::PausedClasses.names
          queues = Pausing::HeldJobs.lists.filter_map { |job_class, queue| queue if paused.include?(job_class) }
          workers = Pausing::WorkerFetches.new
          queues.select { |queue| workers.holding_classes_of(queue).any? }
        end

        def refuse_held(queues)
          raise Error, "running workers would hold the jobs of paused classes again. Resume the classes, stop the " \
                       "workers, or pause #{list(queues)}"
        end

        def refuse(queues)
          raise Error, "#{diverting} running workers have limits or fair keys, and would take the jobs back out " \
                       "of order. Stop them, or pause #{list(queues)}"
        end

        def ask_for_another_run(queues)
          raise Error, "jobs of #{list(queues)} still hold slots, and go back to waiting if they are " \
                       "interrupted. Stop their processes, or recover those that have died, and run release again"
        end

        def list(queues) = printable(queues.join(", "))

        def diverting = @diverting ||= Core::Instance.current.status["processes"].count { _1["alive"] && _1["diverts"] }
      end
    end
  end
end
