# frozen_string_literal: true

require_relative "batch_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class BatchQuestion < Question
          include BatchRows

          # By what is asked, the keys of the question, its consequence and its button.
          TEXTS = { "cancel" => %w[OxideAskCancelBatch OxideCancelBatchConsequence OxideCancelBatch],
                    "succeeded" => %w[OxideAskSettle OxideSettleSucceededConsequence OxideSettleSucceeded],
                    "dead" => %w[OxideAskSettle OxideSettleDeadConsequence OxideSettleDead] }.freeze

          def call = batch ? super : leave("oxide/batches", "OxideNoSuchBatch", bid:)

          private

          def bid = request.required("bid").scrub

          def batch = @batch ||= Readers::BatchReader.find(bid)

          def verb = request.choice("do", %w[cancel settle])

          def outcome = (request.choice("as", %w[succeeded dead]) if verb == "settle")

          def texts = TEXTS[outcome || verb]

          def question = t(texts[0])

          def consequence = t(texts[1])

          def facts
            { "OxideBatch" => identifier(bid), "OxideDescription" => batch.description,
              "Status" => batch_state(batch), "OxideProgress" => capture { batch_progress(batch) } }
          end

          def answer = Answer.new(texts[2], "oxide/batches", { do: verb, bid:, as: outcome })
        end
      end
    end
  end
end
