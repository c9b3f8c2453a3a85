# frozen_string_literal: true

require_relative "queue_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class QueuesPage < Page
          include QueueRows

          private

          def template = :queues
        end
      end
    end
  end
end
