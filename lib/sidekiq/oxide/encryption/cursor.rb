# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Encryption
      # For one iterable job. Its cursor is encrypted in a field of its own, and Sidekiq's field is null: a worker
      # that took a ciphertext for the cursor might skip the rest of the work.
      module Cursor
        FIELD = "oxide_cursor"

        private

        def fetch_previous_iteration_state
          super
          return unless @_cursor.nil? && @_executions.positive?

          ciphertext = Sidekiq.redis { _1.call("HGET", iteration_key, FIELD) }
          @_cursor = Encryption.decrypt(ciphertext, "the cursor of #{self.class} job #{jid}") if ciphertext
        end

        def flush_state = oxide_hiding_cursor { super }

        # It logs the cursor.
        def reenqueue_iteration_job = oxide_hiding_cursor { super }

        def oxide_hiding_cursor
          return yield if @oxide_hidden

          cursor = @_cursor
          begin
            @oxide_hidden = true
            oxide_store_cursor(Encryption.encrypt(cursor))
            @_cursor = nil
            yield
          ensure
            @oxide_hidden = false
            @_cursor = cursor
          end
        end

        def oxide_store_cursor(ciphertext)
          Sidekiq.redis do |redis|
            redis.multi do |transaction|
              # Sidekiq cannot read a state that lacks "c".
              transaction.call("HSET", iteration_key, FIELD, ciphertext, "c", "null", "ex", @_executions)
              transaction.call("EXPIRE", iteration_key, Job::Iterable::STATE_TTL)
            end
          end
        end
      end
    end
  end
end
