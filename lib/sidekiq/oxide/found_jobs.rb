# frozen_string_literal: true

module Sidekiq
  module Oxide
    # What {Oxide.search} finds. Each use searches again, and only as far as it needs.
    class FoundJobs
      include Enumerable

      # @api private
      def initialize(search)
        @search = search
      end

      # Those that are still in Redis come first, and then the ended ones, about the newest first.
      #
      # @yieldparam job [FoundJob]
      # @return [self, Enumerator]
      def each(&) = block_given? ? tap { @search.each(&) } : enum_for(:each)

      # Cancels those that wait or run, as {Oxide.cancel} would each. Other jobs go on meanwhile.
      #
      # @yieldparam so_far [Integer] now and then
      # @return [Integer] how many
      def cancel(&) = @search.cancel(&)

      # @return [String]
      def inspect = "#<#{self.class}>"
    end
  end
end
