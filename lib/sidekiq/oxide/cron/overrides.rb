# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cron
      # The `sidekiq_options` that an entry may set in place of its class's.
      module Overrides
        COUNT = ["true, false or a whole number", ->(value) { value in true | false | Integer }].freeze
        NAME = ["a name", ->(value) { value.is_a?(String) && !value.empty? }].freeze
        SWITCH = ["true or false", ->(value) { value in true | false }].freeze
        SECONDS = ["seconds", ->(value) { value.is_a?(Numeric) && value.finite? && value.positive? }].freeze
        # What each must be, and the test of that.
        KINDS = {
          "queue" => NAME, "retry" => COUNT, "retry_queue" => NAME, "retry_for" => SECONDS, "backtrace" => COUNT,
          "dead" => SWITCH, "encrypt" => SWITCH,
          "tags" => ["a list", ->(value) { value.is_a?(Array) }],
          "expires_in" => SECONDS, "unique_for" => SECONDS
        }.freeze
        KEYS = KINDS.keys.freeze
      end
    end
  end
end
