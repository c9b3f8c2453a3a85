# frozen_string_literal: true

module Sidekiq
  module Oxide
    VERSION = "0.2.0"
  end
end
