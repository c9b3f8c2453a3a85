# frozen_string_literal: true

module Sidekiq
  module Oxide
    # `sidekiq_options rerun: false`
    module Rerun
      class << self
        def options = %w[rerun]

        def check_options(job)
          Core::JobOptions.refuse(job, "rerun", "true or false") unless job["rerun"] in true | false | nil
        end
      end
    end
    private_constant :Rerun
  end
end
