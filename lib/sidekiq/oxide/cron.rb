# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Pushes jobs on a schedule.
    module Cron
    end
    private_constant :Cron
  end
end
