# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Pushes jobs on a schedule.
    module Cron
      Configuration.define(:cron_file, nil, "a file's path, or off", off: nil) { path(_1) }

      def self.server_part(server)
        require_relative "cron/polling"
        Polling.new(server)
      end
    end
    private_constant :Cron
  end
end
