# frozen_string_literal: true

require_relative "queued_jobs"

module Sidekiq
  module Oxide
    # A worker with the gem off reads only Sidekiq's queues. This tells it of the jobs that it will never run.
    #
    # In a rolling deploy the workers with the gem on stop after this one has booted, and one that was just killed still
    # has its lease. So it looks again at Sidekiq's heartbeats, and has the last word once no lease is current.
    class StrandedJobs
      def self.watch(config)
        stranded = new
        stranded.check
        config.on(:beat) { stranded.check }
      end

      def check
        return if @is_final

        lapsed, current = owners
        report(lapsed) if !@has_reported || current.empty?
        @has_reported = true
        @is_final = current.empty?
      rescue *REDIS_ERRORS => e
        Sidekiq.logger.debug { "sidekiq-oxide: cannot look for stranded jobs yet (#{e.class})" }
      end

      private

      def owners
        (now,), leases = QueuedJobs.pipelined([["TIME"], ["ZRANGE", Native::Keys::LEASES, 0, -1, "WITHSCORES"]])
        leases.partition { |_, deadline| deadline < now.to_i * 1000 }.map { |some| some.map(&:first) }
      end

      def report(lapsed)
        fields = QueuedJobs.pipelined(lapsed.map { ["HKEYS", "#{Native::Keys::WORKING_PREFIX}#{_1}"] }).flatten
        warn_of(fields.count { _1.b.match?(/\A\d+:/) }, "that dead workers had fetched", "recover")
        sizes = QueuedJobs.all.to_h { [_1.name, _1.set_aside_size] }.select { |_, size| size.positive? }
        queues = Core::Readable.printable(sizes.keys.first(10).join(", "))
        warn_of(sizes.values.sum, "set aside for a limit, a turn or a paused class (in #{queues})", "release")
      end

      def warn_of(count, which, verb)
        return if count.zero?

        jobs = Core::Readable.count(count, "job")
        Core::Report.warn("the gem is off, so this worker will not run #{jobs} #{which}. " \
                          "Once no worker has it on, run `sidekiq-oxide #{verb}` to return them to their queues")
      end
    end
    private_constant :StrandedJobs
  end
end
