# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        # Names the workers on which a pause has no effect, for as long as that is so.
        module PauseNotices
          MOST_QUEUES = 10

          private

          def worker_fetches = @worker_fetches ||= Pausing::WorkerFetches.new

          def queue_pause_notices
            paused = status["queues"].select { _1["paused"] }.map { _1["name"] }
            notices = paused.lazy.filter_map do |name|
              workers_notice("OxideQueuePauseIgnored", worker_fetches.ignoring_queue(name), name:)
            end
            Html.join(notices.first(MOST_QUEUES))
          end

          def class_pause_notice
            workers_notice("OxideClassPauseIgnored", worker_fetches.without_own_fetch) if paused_classes.any?
          end
        end
      end
    end
  end
end
