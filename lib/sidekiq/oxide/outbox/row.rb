# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Outbox
      # A row of the table, with a member for each column. `docs/outbox.md` describes them.
      Row = Struct.new(:id, :format, :kind, :redis, :created_ms, :bytes, :body) do
        # How the ids of this millisecond begin.
        def self.id_at(time_ms) = format("%012x", time_ms)

        # In Redis, how many of this row's pushes have been written.
        def sent_key = "#{Native::Keys::SENT_PREFIX}#{id}"

        # Ruby's own would show the jobs' arguments.
        def inspect = "#<#{self.class} #{id}>"
      end
      private_constant :Row
    end
  end
end
