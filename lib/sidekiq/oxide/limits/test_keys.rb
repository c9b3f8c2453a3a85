# frozen_string_literal: true

require_relative "key_finder"

module Sidekiq
  module Oxide
    module Limits
      # Under Sidekiq::Testing nothing waits for a limit. A key block still runs, in the context that it would have on a
      # worker, so that a test meets its errors.
      module TestKeys
        class << self
          # They run inside the test's own middleware, which need not then be run twice.
          def run_before_perform(instance, job_class, job)
            rules = Rules.of(job_class)
            return unless rules.keyed?

            job = Sidekiq.load_json(Sidekiq.dump_json(job))
            finder = KeyFinder.new(job_class, rules, workers_chain)
            live = needs_callers_context?(job)
            instance.singleton_class.prepend(Module.new do
              define_method(:perform) do |*arguments|
                finder.wait_list_through(finder.entries, job, live:, borrowed: true)
                super(*arguments)
              end
            end)
          end

          # Gems add theirs in `configure_server`, which a test does not run.
          def workers_chain
            chain = Sidekiq.default_configuration.server_middleware.copy_for(Sidekiq.default_configuration)
            missing = KeyScope::KNOWN.keys.drop(1) - chain.map { _1.klass.name }
            missing.filter_map { Core::JobOptions.class_named(_1) }.each { chain.add(_1) }
            chain
          end

          private

          # Where the app's own middleware carries it, the test's context is the only copy that there is.
          def needs_callers_context?(job)
            KeyScope.unknown_fields?(job) ||
              Testing.server_middleware.any? { _1.klass != Core::ServerMiddleware && !KeyScope.known?(_1) }
          end
        end
      end
    end
  end
end
