# frozen_string_literal: true

require_relative "batch_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class BatchesPage < Page
          include BatchRows

          private

          def template = :batches

          def index = param("only") == "dead" ? :dead : :open

          def sizes = @sizes ||= { open: BatchSet.new.size, dead: Batch::DeadSet.new.size }

          def batches
            paged("batches", sizes[index]) { |offset, count| Readers::BatchReader.listed(index, offset, count) }
          end
        end
      end
    end
  end
end
