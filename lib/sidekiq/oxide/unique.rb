# frozen_string_literal: true

require_relative "unique/lock"

module Sidekiq
  module Oxide
    # `sidekiq_options unique_for:, unique_until:`
    module Unique
    end
    private_constant :Unique
  end
end
