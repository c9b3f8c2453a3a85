# frozen_string_literal: true

require_relative "other_adapters"
require_relative "transactions"

module Sidekiq
  module Oxide
    module Core
      # A block that must see every push that the app's code makes inside it, as that of `JobWaiter.track` must.
      # Its scope is an object with `closed?`, and with `miss` for OtherAdapters.
      module PushScope
        # Seconds for a thread that has done its work, and said so, to end.
        THREAD_END_WAIT = 0.1
        NONE = [].freeze

        class << self
          # Outermost first. The threads that a block starts inherit its scope, and may outlive it.
          def open = Fiber[:oxide_scopes]&.reject(&:closed?) || NONE

          def any_open? = !(Fiber[:oxide_scopes] || NONE).all?(&:closed?)

          def innermost(kind) = Fiber[:oxide_scopes]&.reverse_each&.find { _1.is_a?(kind) && !_1.closed? }

          def within(scope, &) = with([*open, scope], &)

          def outside(kind, &) = with(open.grep_v(kind), &)

          # For a block that the app opens. `name` is the method that takes it, and `in_transaction` says that no push
          # of the block would be put off until an open transaction commits.
          def around(name, in_transaction: false)
            prepare(name)
            Transactions.ignoring(Transactions.open & callers_transactions) do
              refuse_transaction(name) unless in_transaction
              yield
            end
          end

          # As a block ends. A thread that it has started and that lives on is not its own, but perhaps a pool's.
          def still_alive(threads)
            deadline = Clock.monotonic + THREAD_END_WAIT
            sleep 0.001 while threads.any? { _1.status == "run" } && Clock.monotonic < deadline
            threads.select(&:alive?)
          end

          # `own` is the pool of the Redis that the jobs will report to.
          def refuse_other_redis(name, pool, own)
            return if pool.equal?(own) || [pool, own].map { |each| each.with { _1.config.server_url } }.uniq.one?

            raise Error, "#{name} cannot follow a job that is pushed to another Redis"
          end

          private

          def with(scopes)
            outer = Fiber[:oxide_scopes]
            Fiber[:oxide_scopes] = scopes
            yield
          ensure
            Fiber[:oxide_scopes] = outer
          end

          def prepare(name)
            raise Error, "#{name} needs sidekiq-oxide to be enabled" unless Setup.configuration.enabled

            OtherAdapters.watch
            Features.call(:on_push_scope)
            Patches.install_in_client
            install_for_testing unless Push::SINKS.current.redis?
          end

          # A job that a test runs inside a transaction would be in none on a worker.
          def callers_transactions
            execution = Execution.current
            execution.is_a?(InlineExecution) ? execution.callers_transactions : []
          end

          def install_for_testing
            ActiveJobSupport.install
            ServerMiddleware.install_for_testing
          end

          def refuse_transaction(name)
            return if Transactions.open.empty?

            raise Error, "#{name} cannot run inside a database transaction, where a push may be put off " \
                         "until the commit. Open the transaction inside the block instead"
          end
        end
      end
    end
  end
end
