# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Supervisor
      # Lets a worker's jobs end once another has taken its place, leaves a template if asked to, and shuts it down.
      #
      # Sidekiq's own quiet would not do. It interrupts iterable jobs, and its hooks set flags such as Active Job's
      # `stopping?`, which every worker that is forked from the template would inherit. Both come after the fork.
      class Retirement
        # Seconds between two looks at the supervisor's orders, and at the jobs once it has given one.
        WATCH_INTERVAL = 0.25
        JOBS_INTERVAL = 0.05

        # Extends the pipe on which Sidekiq's main thread waits for signals, so that this runs between two of them.
        module Waiting
          attr_writer :retirement

          def wait_readable
            @retirement.advance until (ready = super(@retirement.interval))
            ready
          end
        end

        # Extends a processor. Its thread rests between two jobs, where it has no lock and no state of a job's.
        module Resting
          def resting? = @oxide_resting || !thread&.alive?

          private

          def process_one
            @oxide_resting = true
            sleep WATCH_INTERVAL
          end
        end

        # The block forks the template, and returns only in this process.
        def initialize(cli, &leave_template)
          @cli = cli
          @leave_template = leave_template
          @stage = :working
        end

        def watch(signal_pipe) = signal_pipe.extend(Waiting).retirement = self

        def interval = @stage == :finishing ? JOBS_INTERVAL : WATCH_INTERVAL

        def advance
          start if @stage == :working && Native::Supervisor.must_retire?
          finish if @stage == :finishing && rest_processors && (server.nil? || server.fetcher.all_settled?)
        end

        private

        def launcher = @cli.launcher

        def server = Core::Instance.current.server

        def start
          @stage = :finishing
          rest_processors
          server&.quiet
        end

        # True once all rest. Sidekiq may have replaced one since the last call.
        def rest_processors
          launcher.managers.flat_map { _1.workers.to_a }.each { _1.extend(Resting) }.all?(&:resting?)
        end

        def finish
          @stage = :finished
          Native::Supervisor.report_retired
          @leave_template.call unless launcher.stopping?
          ::Process.kill("TERM", ::Process.pid)
        end
      end
    end
  end
end
