# frozen_string_literal: true

module Sidekiq
  module Oxide
    VERSION = "0.3.0"
  end
end
