# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Actions
        class ChangeBatch < Action
          does :cancel, :settle

          private

          def bid = required("bid").scrub

          def subject = "batch #{bid}#{" as #{outcome}" if settles?}"

          def settles? = choice("do", %w[cancel settle]) == "settle"

          def outcome = choice("as", %w[succeeded dead]).to_sym

          def perform
            batch = Batch.new(bid)
            settles? ? settle(batch) : cancel(batch)
          rescue Batch::NoSuchBatch
            tell("warning", "OxideNoSuchBatch", bid:)
          end

          def cancel(batch)
            batch.cancel ? tell("success", "OxideBatchCancelled", bid:) : tell("info", "OxideTooLateToCancel", bid:)
          end

          def settle(batch)
            count = batch.settle(as: outcome)
            count.zero? ? tell("info", "OxideNothingToSettle") : tell("success", "OxideSettled", count:)
          end
        end
      end
    end
  end
end
