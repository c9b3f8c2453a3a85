# frozen_string_literal: true

require_relative "batch_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class BatchesPage < Page
          include BatchRows

          # The keys of the lists' names.
          LISTS = { open: "OxideOpenBatches", dead: "OxideDeadBatches", callbacks: "OxideCallbackBatches" }.freeze

          def call
            Readers::BatchReader.find(filter_text) ? request.redirect("oxide/batches/#{filter_text}") : super
          end

          private

          def template = :batches

          def index = LISTS.keys.find { _1.name == param("only") } || :open

          def sizes = @sizes ||= LISTS.keys.to_h { [_1, Batch::RedisStore.count(_1)] }

          def list_names = LISTS.to_h { |list, key| [list, t(key, count: sizes[list])] }

          def batches
            return found unless filter_text.empty?

            paged("batches", sizes[index]) { |offset, count| Readers::BatchReader.listed(index, offset, count) }
          end

          def found
            bids = Readers::BatchSearch.call(filter_text)
            paged("batches", bids.size) do |offset, count|
              bids[offset, count].filter_map { Readers::BatchReader.find(_1) }
            end
          end
        end
      end
    end
  end
end
