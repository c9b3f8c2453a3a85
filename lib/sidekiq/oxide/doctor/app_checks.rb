# frozen_string_literal: true

require_relative "../cron/environment"
require_relative "../cron/yaml_file"

module Sidekiq
  module Oxide
    module Doctor
      # What only a process that has loaded the app can see.
      class AppChecks
        SIDEKIQ_YML = "config/sidekiq.yml"
        MOST_NAMED = 10
        # Another gem's job options, a constant of that gem, and what does their work here.
        FOREIGN_OPTIONS = [
          [%w[lock unique lock_ttl lock_args_method lock_timeout on_conflict unique_across_queues
              unique_across_workers], "SidekiqUniqueJobs", "sidekiq-unique-jobs", "unique_for"],
          [%w[throttle], "Sidekiq::Throttler", "sidekiq-throttler", "sidekiq_limit"],
          [%w[rate], "Sidekiq::RateLimiter", "sidekiq-rate-limiter", "sidekiq_limit"],
          [%w[failures], "Sidekiq::Failures", "sidekiq-failures", "the Oxide tab's failures"]
        ].freeze

        # `workers` are Sidekiq's records of the processes.
        def initialize(workers)
          @workers = workers
          @config = Sidekiq.default_configuration
          @app = ::Rails.application if defined?(::Rails.application)
          @app&.eager_load!
        end

        def findings = [small_pools, other_fetcher, dead_options, unread_schedule]

        private

        def small_pools
          return unless defined?(::ActiveRecord::Base)

          # With `max_concurrency`, a worker adds threads only while its pools bear them, so those do not count.
          threads = @workers.map { _1["configured_concurrency"] || _1["concurrency"] }.max || configured_threads
          ::ActiveRecord::Base.connection_handler.connection_pool_list(:all).filter_map do |pool|
            next if pool.size.nil? || pool.size >= threads

            Finding.advice("database_pool", "The pool of the database #{pool.db_config.name} has #{pool.size} " \
                                            "connections for #{threads} threads, so jobs can time out waiting for one.",
                           "Set its pool to at least #{threads} where workers run.")
          end
        end

        def configured_threads
          path = File.expand_path(SIDEKIQ_YML, @app&.root)
          file = File.exist?(path) ? Hash(Cron::YamlFile.new(path).content).transform_keys(&:to_s) : {}
          section = Hash(file[Cron::Environment.current]).transform_keys(&:to_s)
          Integer(file.merge(section)["concurrency"] || ENV.fetch("RAILS_MAX_THREADS", @config.total_concurrency))
        end

        def other_fetcher
          fetcher = @config[:fetch_class]
          return if fetcher.nil? || %w[Sidekiq::BasicFetch Sidekiq::Oxide::Core::Fetch].include?(fetcher.to_s)

          Finding.loss("displaced", "The app sets fetch_class to #{fetcher}, so this gem cannot recover its jobs.",
                       "Remove that setting, or the gem that makes it.")
        end

        def dead_options
          FOREIGN_OPTIONS.reject { |_, constant| Object.const_defined?(constant) }.filter_map do |names, _, gem, ours|
            uses = job_options.flat_map { |job_class, options| (options & names).map { "#{_1} in #{job_class}" } }
            next if uses.empty?

            Finding.advice("dead_options", "#{gem} is not loaded, so its options do nothing: " \
                                           "#{uses.sort.first(MOST_NAMED).join(", ")}.", "Use #{ours}, or remove them.")
          end
        end

        def job_options
          @job_options ||= ObjectSpace.each_object(Class).select { _1 < Sidekiq::Job::Options && _1.name }
                                      .to_h { [_1.name, _1.get_sidekiq_options.keys] }
        end

        def unread_schedule
          return if Core::Setup.configuration.cron_file || defined?(Sidekiq::Cron) || defined?(::SidekiqScheduler)
          return unless File.exist?(File.expand_path("config/schedule.yml", @app&.root))

          Finding.advice("dead_options", "sidekiq-cron is not loaded, so nothing runs config/schedule.yml.",
                         "Set cron_file to it, or remove it.")
        end
      end
    end
  end
end
