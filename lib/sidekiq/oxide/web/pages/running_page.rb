# frozen_string_literal: true

require_relative "running_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class RunningPage < Page
          include RunningRows

          private

          def template = :running

          def listing = @listing ||= Running::Jobs.list

          def jobs
            found = filtered(listing.jobs) { [_1.class_name, _1.jid, _1.queue, _1.process, _1.state].join(" ") }
            page_of("jobs", found)
          end

          # The keys of the states on the page that need explaining.
          def unusual_states(jobs) = STATES.except("running").slice(*jobs.map(&:state)).values.map(&:last)
        end
      end
    end
  end
end
