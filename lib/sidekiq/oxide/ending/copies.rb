# frozen_string_literal: true

require "securerandom"

require_relative "../batch"
require_relative "../job_waiter"
require_relative "../limits/order"
require_relative "../unique"

module Sidekiq
  module Oxide
    module Ending
      # Apps move a job by pushing its payload again and deleting the old entry. The copy has the same ties, so Redis
      # is told of it, and deleting any other entry of that job then ends nothing.
      module Copies
        KEY = "oxide_copy"
        TIES = [Batch::Membership::KEY, Unique::Lock::KEY, JobWaiter::Tracking::KEY, Limits::Order::KEY].freeze
        PAGE = 500

        class << self
          # A new job gets its ties only in the course of its push, and a due job or a successor replaces its original.
          def copy?(job, fields, sink)
            fields.intersect?(TIES) && sink.redis? && !Core::Execution.current&.successor&.is?(job)
          end

          def mark(jobs) = jobs.each { |job| job[KEY] = SecureRandom.hex(8) }

          def ties_of(job) = JSON.generate(job.slice("jid", Batch::Membership::CALLBACK, *Core::Push.ties))

          def tell_redis(jobs, pool)
            Sidekiq::Client.via(pool) { jobs.each_slice(PAGE) { |page| Ending.copied(page.map { ties_of(_1) }) } }
          rescue *REDIS_ERRORS => e
            # The push has been made or kept, and must not seem to have failed.
            Core::Report.warn("Redis was not told of a job's copy, so deleting the original ends the job (#{e.class})")
          end
        end
      end
    end
  end
end
