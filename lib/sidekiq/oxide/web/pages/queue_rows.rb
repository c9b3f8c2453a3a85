# frozen_string_literal: true

require_relative "class_rows"
require_relative "pause_notices"

module Sidekiq
  module Oxide
    module Web
      module Pages
        # For the pages that show the table of queues.
        module QueueRows
          include ClassRows
          include PauseNotices

          private

          # By name. Where there is more than a page, those that are paused or have jobs come first.
          def queues
            all = filtered(status["queues"]) { _1["name"] }
            all = all.partition { _1["paused"] || _1["size"].positive? }.flatten if all.size > Paged::SIZE
            page_of("queues", all)
          end

          def backlog = @backlog ||= status["backlog"].sort_by { _1["at"] }

          def chart(queue)
            samples = backlog.map { [_1["at"], _1["sizes"].fetch(queue["name"], 0)] }
            Chart.new(samples << [[Time.now.to_f, samples.last.first].max, queue["size"]])
          end
        end
      end
    end
  end
end
