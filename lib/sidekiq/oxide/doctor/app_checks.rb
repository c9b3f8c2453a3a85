# frozen_string_literal: true

require_relative "../outbox"
require_relative "../outbox/database"
require_relative "sidekiq_file"

module Sidekiq
  module Oxide
    module Doctor
      # What only a process that has loaded the app can see.
      class AppChecks
        MOST_NAMED = 10
        # Another gem's job options, a constant of that gem, and what does their work here.
        FOREIGN_OPTIONS = [
          [%w[lock unique lock_ttl lock_args_method lock_timeout on_conflict unique_across_queues
              unique_across_workers], "SidekiqUniqueJobs", "sidekiq-unique-jobs", "unique_for"],
          [%w[throttle], "Sidekiq::Throttler", "sidekiq-throttler", "sidekiq_limit"],
          [%w[rate], "Sidekiq::RateLimiter", "sidekiq-rate-limiter", "sidekiq_limit"],
          [%w[failures], "Sidekiq::Failures", "sidekiq-failures", "the Oxide tab's failures"]
        ].freeze
        # The same for the keys of sidekiq.yml.
        FOREIGN_KEYS = [
          [%w[limits process_limits blocking], "Sidekiq::LimitFetch", "sidekiq-limit_fetch", "sidekiq_limit"],
          [%w[scheduler schedule], "SidekiqScheduler", "sidekiq-scheduler", "cron_file"]
        ].freeze

        # `workers` are Sidekiq's records of the processes.
        def initialize(workers)
          @workers = workers
          @config = Sidekiq.default_configuration
          @app = ::Rails.application if defined?(::Rails.application)
        end

        def findings
          [unless_unreadable("sidekiq.yml", "See that `sidekiq` starts with it.") { [small_pools, dead_keys] },
           unless_unreadable("classes", "`bin/rails zeitwerk:check` shows the cause.") { dead_options },
           other_fetcher, unread_schedule, unusable_outbox].flatten
        end

        private

        # The app's own error must not hide the other findings. Its message may quote a secret.
        def unless_unreadable(part, remedy)
          yield
        rescue StandardError, ScriptError => e
          Finding.advice("app", "The app's #{part} could not be checked, because of #{e.class}.", remedy)
        end

        def file = @file ||= SidekiqFile.new(@app&.root)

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

        # The app's code runs after its sidekiq.yml is read, so a number that it has changed wins.
        def configured_threads
          in_code = @config.capsules.transform_values(&:concurrency)
          changed = in_code.reject { |_, threads| threads == @config[:concurrency] }
          { "default" => @config[:concurrency] }.merge(in_code, file.threads, changed).values.sum
        end

        def other_fetcher
          fetcher = @config[:fetch_class]
          return if fetcher.nil? || %w[Sidekiq::BasicFetch Sidekiq::Oxide::Core::Fetch].include?(fetcher.to_s)

          Finding.loss("displaced", "The app sets fetch_class to #{fetcher}, so this gem cannot recover its jobs.",
                       "Remove that setting, or the gem that makes it.")
        end

        def unusable_outbox
          Outbox::Database.check_all if Outbox.setting && defined?(::ActiveRecord::Base)
          nil
        rescue ConfigurationError => e
          Finding.advice("outbox", "The outbox cannot work, so no worker will boot.",
                         "#{e.message.delete_prefix("sidekiq-oxide: ").sub(/\A./, &:upcase)}.")
        end

        def dead_options
          @app&.eager_load!
          job_classes = ObjectSpace.each_object(Class).select { _1 < Sidekiq::Job::Options && _1.name }
          unread(FOREIGN_OPTIONS, job_classes.to_h { [_1.name, _1.get_sidekiq_options.keys] })
        end

        # `cron_file` may name sidekiq.yml, for the schedule that sidekiq-scheduler kept there.
        def dead_keys
          schedule = Core::Setup.configuration.cron_file ? %w[scheduler schedule] : []
          unread(FOREIGN_KEYS, { "sidekiq.yml" => file.names - schedule })
        end

        # `given` has the names of the options that each place sets.
        def unread(gems, given)
          gems.reject { |_, constant| Object.const_defined?(constant) }.filter_map do |names, _, gem, ours|
            uses = given.flat_map { |place, options| (options & names).map { "#{_1} in #{place}" } }
            next if uses.empty?

            Finding.advice("dead_options", "#{gem} is not loaded, so its options do nothing: " \
                                           "#{uses.sort.first(MOST_NAMED).join(", ")}.", "Use #{ours}, or remove them.")
          end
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
