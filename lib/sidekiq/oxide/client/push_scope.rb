# frozen_string_literal: true

require_relative "other_adapters"

module Sidekiq
  module Oxide
    # What `JobWaiter.track` and `Batch#jobs` share: each must see every push that its block makes.
    module PushScope
      class << self
        # `name` is the method that takes the block.
        def prepare(name)
          raise Error, "#{name} needs sidekiq-oxide to be enabled" unless Setup.configuration.enabled

          refuse_transaction(name)
          OtherAdapters.watch
          Patches.install_in_client
          install_for_testing if Setup.testing?
        end

        # `own` is the pool of the Redis that the jobs will report to.
        def refuse_other_redis(name, pool, own)
          return if pool.equal?(own) || [pool, own].map { |each| each.with { _1.config.server_url } }.uniq.one?

          raise Error, "#{name} cannot follow a job that is pushed to another Redis"
        end

        private

        def install_for_testing
          Patches.install_over_testing
          ActiveJobSupport.install
          ServerMiddleware.install_for_testing
        end

        def refuse_transaction(name)
          return unless in_transaction?

          raise Error, "#{name} cannot run inside a database transaction, where a push may be put off " \
                       "until the commit. Open the transaction inside the block instead"
        end

        def in_transaction?
          return ActiveRecord.all_open_transactions.any? if defined?(ActiveRecord.all_open_transactions)

          defined?(AfterCommitEverywhere) && AfterCommitEverywhere.in_transaction?
        end
      end
    end
    private_constant :PushScope
  end
end
