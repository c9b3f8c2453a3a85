# frozen_string_literal: true

require_relative "commit"
require_relative "slices"

module Sidekiq
  module Oxide
    module Outbox
      # The kind of row that has pushes. An instance is the sink of one push, which it stages.
      class Jobs
        KIND = "jobs"
        SCRIPT = Core::RedisScript.new("outbox/send")
        JOBS_PER_ROW = 500
        ASCII = { ascii_only: true }.freeze

        class << self
          # A body is the `jobs` argument of `reliable_push/send`. It is ASCII, so that it fits any character set.
          def bodies(staged)
            jobs = staged.flat_map(&:jobs)
            slices = Slices.of(jobs, Delivery::BYTES_PER_SCRIPT, JOBS_PER_ROW) { _1[:writes].last[:value].bytesize }
            slices.map { JSON.generate(_1, ASCII) }
          end

          def rows_per_script = 500

          def deliver(rows, delivery)
            twins, dropped, buried, refusals =
              SCRIPT.call(life: Delivery::LONG_LIFE, is_late: delivery.late?, ids: rows.map(&:id),
                          bodies: rows.map(&:body))
            delivery.twins.update(twins.to_h)
            refusals.each { |place, cause| delivery.refuse(rows[place], cause) }
            dropped.each { note_duplicate(Sidekiq.load_json(_1)) } if delivery.late?
            buried.each { report_burial(Sidekiq.load_json(_1)) }
          end

          def sent_key(row) = row.sent_key

          private

          def note_duplicate(job)
            job_class = Core::Payload.class_name(job)
            Core::Report.info("#{job_class} job #{job["jid"]} is dropped, because another job holds its unique lock")
            Core::Backend.process&.count_duplicate(job["queue"].to_s, job_class)
          end

          def report_burial(job)
            Core::Report.error(Error.new("#{Core::Payload.class_name(job)} job #{job["jid"]} is in the dead set: " \
                                         "the key that it was for has another type"))
          end
        end

        # Each job's writes, as the script reads them.
        attr_reader :jobs
        attr_reader :pool, :pushed

        def initialize(transaction)
          @transaction = transaction
        end

        # Which jobs are written is known only after the commit, so it takes the push's listeners over.
        def take(push)
          writes = Core::Push::Recording.without_redis(push) || Core::Push::Recording.new.tap { _1.take(push) }.writes
          # A job's own write follows its guard.
          jobs = writes.size == 1 ? [writes] : writes.slice_after { _1.first in :queue | :schedule }
          @jobs = jobs.map do |own|
            { writes: Core::Push::Recording.arguments(own).each { _1.transform_values!(&:to_s) } }
          end
          @pool = push.pool
          @pushed = push.jobs
          @listeners = push.listeners.slice!(0..)
          Commit.stage(@transaction, self)
        end

        def redis? = false

        def key = self

        def delays_ack? = false

        def note_sent(twins) = Core::Push.tell(@listeners, @pushed, twins)
      end
      private_constant :Jobs
    end
  end
end
