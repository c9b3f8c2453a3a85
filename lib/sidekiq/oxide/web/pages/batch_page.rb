# frozen_string_literal: true

require_relative "batch_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class BatchPage < Page
          include BatchRows

          TIMES = { "CreatedAt" => :created_at, "OxideCompleteAt" => :complete_at, "OxideDeathAt" => :death_at,
                    "OxideSuccessAt" => :success_at, "OxideCancelled" => :cancelled_at,
                    "OxideFinishAt" => :finish_at }.freeze
          PAGES_OF_SETS = { "dead" => "morgue", "retry" => "retries", "schedule" => "scheduled" }.freeze

          def call = batch ? super : leave("oxide/batches", "OxideNoSuchBatch", bid:)

          private

          def template = :batch

          def current_tab = "oxide/batches"

          def bid = request.last_segment

          def batch = @batch ||= Readers::BatchReader.find(bid)

          def reader = @reader ||= Readers::BatchReader.new(bid)

          # An unfinished batch does not expire.
          def times
            last = batch.finished? ? "OxideExpiresAt" : "OxideOverdueAt"
            { **TIMES, last => :expires_at }.transform_values { batch.public_send(_1) }.compact
          end

          def children = paged("children", reader.step_count) { |offset, count| reader.children(offset, count) }

          def failed_jobs = paged("failed", batch.failures) { |offset, count| reader.failed_jobs(offset, count) }

          def failed_job_link(job)
            return identifier(job.jid) unless job.entry

            entry_link(identifier(job.jid), PAGES_OF_SETS[job.entry.parent.name], job.entry.score, job.entry.jid)
          end

          def buttons
            has_jobs_left = batch.progress.then { (_1.unrun + _1.retrying).positive? }
            is_over = batch.finished? || batch.success? || (batch.cancelled? && !has_jobs_left)
            asks = is_over ? {} : { "OxideCancelBatch" => { do: "cancel" } }
            if has_jobs_left
              asks.update("OxideSettleSucceeded" => { do: "settle", as: "succeeded" },
                          "OxideSettleDead" => { do: "settle", as: "dead" })
            end
            asks.filter_map { |key, query| link_button(key, bid, "oxide/batches/confirm", { bid:, **query }) }
          end
        end
      end
    end
  end
end
