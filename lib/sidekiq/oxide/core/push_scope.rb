# frozen_string_literal: true

require_relative "other_adapters"
require_relative "transactions"
require_relative "../plugins/concurrent_ruby"

module Sidekiq
  module Oxide
    module Core
      # What `JobWaiter.track` and `Batch#jobs` share: each must see every push that its block makes.
      module PushScope
        # Seconds for a thread that has done its work, and said so, to end.
        THREAD_END_WAIT = 0.1

        class << self
          # `name` is the method that takes the block.
          def around(name)
            prepare(name)
            Transactions.ignoring(Transactions.open & callers_transactions) do
              refuse_transaction(name)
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

          def prepare(name)
            raise Error, "#{name} needs sidekiq-oxide to be enabled" unless Setup.configuration.enabled

            OtherAdapters.watch
            Plugins::ConcurrentRuby.install
            Patches.install_in_client
            install_for_testing if Setup.testing?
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
