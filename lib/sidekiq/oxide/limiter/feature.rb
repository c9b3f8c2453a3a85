# frozen_string_literal: true

require_relative "../limiter"

module Sidekiq
  module Oxide
    class Limiter
      # The steps of limiters. They are not on Limiter itself, whose methods are public.
      module Feature
      end
    end
  end
end
