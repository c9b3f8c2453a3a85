# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Readers
        # Finds the batches whose description or one of whose tags has a text, among the newest of each list.
        module BatchSearch
          MOST_OF_A_LIST = 10_000
          PAGE = 500

          class << self
            # Their ids, with the unfinished ones first.
            def call(text)
              wanted = text.downcase
              listed.each_slice(PAGE).flat_map do |bids|
                bids.zip(texts_of(bids)).filter_map { |bid, texts| bid if texts.any? { _1.downcase.include?(wanted) } }
              end
            end

            private

            def listed
              keys = Batch::RedisStore::INDEXES.values
              keys.flat_map { |key| Sidekiq.redis { _1.call("ZREVRANGE", key, 0, MOST_OF_A_LIST - 1) } }.uniq
            end

            def texts_of(bids)
              commands = bids.map { ["HMGET", "#{Native::Keys::BATCH_PREFIX}#{_1}", "description", "tags"] }
              QueuedJobs.pipelined(commands).map { |description, tags| [*description, *JSON.parse(tags || "[]")] }
            end
          end
        end
      end
    end
  end
end
