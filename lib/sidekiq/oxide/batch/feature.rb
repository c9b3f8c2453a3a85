# frozen_string_literal: true

require_relative "../batch"

module Sidekiq
  module Oxide
    class Batch
      # The steps of batches. They are not on Batch itself, whose methods are public.
      module Feature
        def self.on_require(_settings) = JobMethods.install
      end
    end
  end
end
