# frozen_string_literal: true

require_relative "plugins/active_job_uniqueness"
require_relative "plugins/appsignal_support"
require_relative "plugins/concurrent_ruby"
require_relative "plugins/hire_fire"
require_relative "plugins/once_loaded"
require_relative "plugins/sidekiq_batch"
require_relative "plugins/sidekiq_status"
require_relative "plugins/throttling"
require_relative "plugins/unique_jobs"

module Sidekiq
  module Oxide
    # The other gems that this one adapts to, each only if the app has loaded it.
    module Plugins
      class << self
        # These read or delete jobs in a web process or a console too, or from a startup hook that may precede ours.
        def install_in_api
          OnceLoaded.call("activejob/uniqueness") { ActiveJobUniqueness::PlainArguments.install }
          OnceLoaded.call("hirefire-resource") { HireFire.install }
          OnceLoaded.call("sidekiq-unique-jobs") { UniqueJobs::Reaper.install && UniqueJobs::Replace.install }
        end

        def on_push_scope = ConcurrentRuby.install

        # The reaper of sidekiq-unique-jobs makes its first pass from a startup hook, before `install` is called.
        def on_startup(_config)
          UniqueJobs::Reaper.install
          ConcurrentRuby.install
        end

        # After every plugin has had its turn.
        def install(config, own_fetch:)
          UniqueJobs::Reaper.install
          AppsignalSupport.install if AppsignalSupport.loaded?
          SidekiqStatus.install(config) if SidekiqStatus.loaded?
          # Without our fetch, nothing is recovered or buried here.
          return unless own_fetch

          ActiveJobUniqueness.install(config) if ActiveJobUniqueness.loaded?
          SidekiqBatch.install(config) if SidekiqBatch.loaded?
          Throttling.install(config) if Throttling.supported?
          UniqueJobs.install
        end
      end
    end
    private_constant :Plugins
  end
end
