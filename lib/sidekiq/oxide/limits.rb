# frozen_string_literal: true

require_relative "limits/macros"

module Sidekiq
  module Oxide
    # `sidekiq_limit` and `sidekiq_fair`
    module Limits
      def self.on_require(_settings) = Macros.install

      def self.acts_in_tests?(_job) = RuleRegistry.any?
    end
    private_constant :Limits
  end
end
