# frozen_string_literal: true

require_relative "limits/classifier"
require_relative "limits/macros"
require_relative "limits/order"
require_relative "limits/test_keys"

module Sidekiq
  module Oxide
    # `sidekiq_limit` and `sidekiq_fair`
    module Limits
      def self.on_require(_settings) = Macros.install

      def self.acts_in_tests?(_job) = RuleRegistry.any?

      def self.boot_warnings = Macros.displaced.map { "another gem defines #{_1}, and keeps it" }

      def self.server_part(server) = Classifier.new(server)

      def self.serves_class?(job_class) = Rules.of(job_class) != Rules::NONE

      # Nothing waits for a limit in an inline job, or in one that another gem's fetcher took.
      def self.before_perform(execution, instance, &)
        TestKeys.run_before_perform(instance, execution.job_class, execution.job_hash) unless execution.process
        finder = execution.server.part(Classifier).finder_for(execution.job_class) if execution.own_fetch?
        finder ? SlotCheck.new(execution, finder).call(execution.links, &) : yield
      end
    end
    private_constant :Limits
  end
end
