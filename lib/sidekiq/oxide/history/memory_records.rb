# frozen_string_literal: true

require_relative "../encryption"
require_relative "record"

module Sidekiq
  module Oxide
    module History
      # The records under Sidekiq::Testing. Like the fake queues, they go with `Sidekiq::Job.clear_all`.
      module MemoryRecords
        MOST = 10_000

        @records = []

        module Clearing
          def clear_all = super.tap { MemoryRecords.clear }
        end

        class << self
          def kept? = !Core::Setup.configuration.history.nil?

          def each(_query, &) = @records.reverse.each(&)

          def forgotten?(_id) = false

          def missed_at = nil

          def note_inline(job, outcome, error)
            Sidekiq::Queues.singleton_class.prepend(Clearing)
            job = job.merge("args" => Encryption::Arguments.shown(job)) if job["encrypt"]
            @records.shift if @records.size >= MOST
            @records << Record.of(job, outcome, Time.now, **error.to_h)
          end

          def clear = @records.clear
        end
      end
    end
  end
end
