# frozen_string_literal: true

module Sidekiq
  module Oxide
    # `sidekiq_options rerun: false`
    module Rerun
    end
    private_constant :Rerun
  end
end
