# frozen_string_literal: true

require_relative "active_job_uniqueness"
require_relative "sidekiq_batch"
require_relative "sidekiq_status"
require_relative "unique_jobs"
require_relative "../core/burial"

module Sidekiq
  module Oxide
    module Plugins
      # Other gems learn how a job ends from its middleware or from Sidekiq's API. A job that we cancel or discard
      # passes through neither, so they would keep its lock and its status, and wait for it in its batch.
      module RemovedJobs
        class << self
          # For a caller outside any job. The gems load the job's class and arguments, which needs the app's reloader.
          def settle_payloads(payloads)
            return unless [ActiveJobUniqueness, UniqueJobs, SidekiqBatch, Plugins::SidekiqStatus].any?(&:loaded?)

            jobs = payloads.filter_map { |payload| Core::Burial.parse(payload) }
            Sidekiq.default_configuration[:reloader].call { jobs.each { |job| settle(job) } }
          end

          def settle(job)
            ActiveJobUniqueness.free_locks(job) if ActiveJobUniqueness.loaded?
            UniqueJobs.free_lock(job) if UniqueJobs.loaded?
            SidekiqBatch.count_as_failed(job) if SidekiqBatch.loaded?
            Plugins::SidekiqStatus.note(job, :stopped) if Plugins::SidekiqStatus.loaded?
          rescue StandardError => e
            Core::Report.warn("another gem may keep the lock of job #{job["jid"]}, or wait " \
                              "for it in a batch (#{e.class})")
          end
        end
      end
    end
  end
end
