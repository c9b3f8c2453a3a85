# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Outbox
      # Cuts a list into runs that each fit one row, statement or script.
      module Slices
        # The block gives an item's bytes. One that is over the limit has a slice to itself.
        def self.of(items, most_bytes, most_items = items.size)
          return [items] if items.size == 1

          bytes = 0
          items.each_with_object([]) do |item, slices|
            size = yield item
            next slices.last << item if slices.any? && slices.last.size < most_items && (bytes += size) <= most_bytes

            slices << [item]
            bytes = size
          end
        end
      end
      private_constant :Slices
    end
  end
end
