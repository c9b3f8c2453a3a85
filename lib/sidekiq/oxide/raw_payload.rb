# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Stands in the dead set for a payload that Sidekiq can neither run nor retry.
    # Its arguments are the bytes in Base64, their queue, and a readable preview.
    class RawPayload
      include Sidekiq::Job

      # As a fourth argument, says that the first is the payload's own text. Redis wrote such an entry, since no process
      # could read the payload and live.
      TEXT = "text"

      # Retrying it from the Dead page puts the bytes back in their queue.
      #
      # @return [void]
      def perform(encoded, queue, _preview, encoding = nil)
        Sidekiq.redis { |redis| redis.lpush("queue:#{queue}", encoding == TEXT ? encoded : encoded.unpack1("m0")) }
      end
    end
  end
end
