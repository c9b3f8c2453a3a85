# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Limiter
      # Under Sidekiq::Testing there is always room.
      module TestSlots
        def self.passes_refusals_on? = true

        def self.acquire(*) = nil

        def self.free(*) = nil
      end
      private_constant :TestSlots
    end
  end
end
