# frozen_string_literal: true

require_relative "cron_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class CronPage < Page
          include CronRows

          private

          def template = :cron
        end
      end
    end
  end
end
