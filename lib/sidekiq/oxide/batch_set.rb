# frozen_string_literal: true

module Sidekiq
  module Oxide
    # The batches that have not finished, newest first.
    class BatchSet
      include Enumerable

      # @yieldparam status [Batch::Status]
      def each(&)
        return enum_for(:each) unless block_given?

        Batch::Store.current.each_bid(index) { |bid| find_status(bid)&.then(&) }
        self
      end

      # @return [Integer] which may include some that have just expired
      def size = Batch::Store.current.count(index)

      # @yieldparam bid [String] of each batch with a tag that contains the text
      def scan_tags(text)
        return enum_for(:scan_tags, text) unless block_given?

        each { |status| yield status.bid if status.tags.any? { _1.include?(text) } }
      end

      private

      def index = :open

      def find_status(bid)
        Batch::Status.new(bid)
      rescue Batch::NoSuchBatch
        nil
      end
    end
  end
end
