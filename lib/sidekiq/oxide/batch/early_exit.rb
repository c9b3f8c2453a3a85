# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # `return` and `break` look just like the `throw` by which some timeouts cut a block short, so a `jobs` block that
      # is left by any of them starts nothing. The app has been given jids for its pushes, and must hear of that.
      module EarlyExit
        def self.refuse(bid)
          has_jumped = true
          yield
          has_jumped = false
        rescue Exception # rubocop:disable Lint/RescueException -- It is raised on.
          has_jumped = false
          raise
        ensure
          if has_jumped && Thread.current.status != "aborting"
            raise Error, "Batch #{bid} is not filled: its jobs block was left by return, break or throw. Use next"
          end
        end
      end
      private_constant :EarlyExit
    end
  end
end
