# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # A job whose dead entry Redis refuses stays in the working set, and the crate tries again. If the process ends
      # first, the job runs once more. So its death handlers wait here until Redis has the entry.
      class RefusedDeaths
        def initialize(fetcher)
          @fetcher = fetcher
          @waiting = []
          @lock = Mutex.new
        end

        # For a settlement that Redis has answered. Yields now, or in a later `catch_up`.
        def once_accepted(token, &handler)
          token && @fetcher.unsettled?(token) ? @lock.synchronize { @waiting << [token, handler] } : yield
        end

        def catch_up
          accepted = @lock.synchronize do
            @waiting, rest = @waiting.partition { |token, _| @fetcher.unsettled?(token) }
            rest
          end
          accepted.map(&:last).each(&:call)
        end
      end
    end
  end
end
