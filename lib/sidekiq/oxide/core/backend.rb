# frozen_string_literal: true

require_relative "instance"

module Sidekiq
  module Oxide
    module Core
      # The one place that chooses between production and Sidekiq::Testing, under which there is no Redis and no worker.
      # A feature gives it two objects that answer the same calls.
      #
      # A test can change Sidekiq's mode at any time, and for one thread alone. So no caller keeps the answer.
      class Backend
        class << self
          # Whether a test may yet turn one of Sidekiq's modes on.
          def tests_possible? = !defined?(Sidekiq::Testing).nil?

          # The native process, which has the metrics and the spans. A test has none.
          def process = PROCESSES.current&.current&.process
        end

        def initialize(live:, test:)
          @live = live
          @test = test
        end

        def current = defined?(Sidekiq::Testing) && (Testing.fake? || Testing.inline?) ? @test : @live

        PROCESSES = new(live: Instance, test: nil)
      end
    end
  end
end
