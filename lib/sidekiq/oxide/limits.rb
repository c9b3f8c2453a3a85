# frozen_string_literal: true

require_relative "limits/macros"

module Sidekiq
  module Oxide
    # `sidekiq_limit` and `sidekiq_fair`
    module Limits
      def self.on_require(_settings) = Macros.install
    end
    private_constant :Limits
  end
end
