# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Limits
      # Runs one of the app's middleware around a key block, for the tenant that it sets.
      #
      # The same middleware may also note that a job is done, or push it for later, and no job is running yet. So it
      # is left at its `yield`, after which only its `ensure` runs, or as soon as it would write to Active Record or
      # use Sidekiq's Redis. In that last case the block is not called.
      class Rehearsal
        def initialize
          @pool = Sidekiq.redis_pool
          @in_block = false
        end

        def call(middleware, *arguments, &)
          catch(self) { without_writes { middleware.call(*arguments) { leave_after(&) } } }
        end

        # Sidekiq's pool, as the middleware and the block see it.
        def with(...) = @in_block ? @pool.with(...) : throw(self)

        private

        def without_writes(&block)
          Sidekiq::Client.via(self) do
            defined?(::ActiveRecord::Base) ? ::ActiveRecord::Base.while_preventing_writes(&block) : block.call
          end
        end

        def leave_after
          @in_block = true
          yield
          @in_block = false
          throw self
        end
      end
    end
  end
end
