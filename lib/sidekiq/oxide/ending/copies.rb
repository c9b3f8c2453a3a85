# frozen_string_literal: true

require "securerandom"

module Sidekiq
  module Oxide
    module Ending
      # Apps move a job by pushing its payload again and deleting the old entry. The copy has the same ties, so Redis
      # is told of it, and deleting any other entry of that job then ends nothing.
      module Copies
        KEY = "oxide_copy"
        PAGE = 500

        class << self
          # The jobs if they are copies, or nil. A new job gets its ties only later in its push, and a due job or a
          # successor replaces its original.
          def among(jobs, pool, execution)
            return unless (job = jobs.first) && tied?(job)

            jobs unless Core::Setup.testing? || Core::PushRecording.active?(pool) || execution&.succeeded_by?(job)
          end

          # The block writes the copies, and its value is returned.
          def note(copies, pool)
            return yield unless copies

            copies.each { |job| job[KEY] = SecureRandom.hex(8) }
            yield.tap { tell_redis(copies, pool) }
          end

          def ties_of(job) = JSON.generate(job.slice("jid", Batch::Membership::CALLBACK, *Core::Push::PASSED_ON))

          private

          def tied?(job)
            job.key?(Batch::Membership::KEY) || job.key?(Unique::Lock::KEY) || job.key?(JobWaiter::Tracking::KEY)
          end

          def tell_redis(jobs, pool)
            Sidekiq::Client.via(pool) { jobs.each_slice(PAGE) { |page| Ending.copied(page.map { ties_of(_1) }) } }
          rescue RedisClient::Error => e
            # The push has been made or kept, and must not seem to have failed.
            Core::Report.warn("Redis was not told of a job's copy, so deleting the original ends the job (#{e.class})")
          end
        end
      end
    end
  end
end
