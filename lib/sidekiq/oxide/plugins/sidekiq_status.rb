# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Plugins
      # sidekiq-status tells a job's status from how its middleware ends. That never runs for a job that we bury or
      # remove, returns for one that has expired, and raises for one that is cancelled or only waits.
      module SidekiqStatus
        NOTE_BURIAL = lambda { |job, error|
          note(job, :failed) if error in PoisonPill | JobInterrupted | ThreadKilled
        }

        class << self
          def loaded? = defined?(Sidekiq::Status::ServerMiddleware)

          def install(config)
            Sidekiq::Status::ServerMiddleware.prepend(self)
            config.death_handlers << NOTE_BURIAL unless config.death_handlers.include?(NOTE_BURIAL)
          end

          # Only for a job that has a status, which then lapses when it would have.
          def note(job, status)
            life = Sidekiq.redis { _1.call("TTL", Sidekiq::Status.send(:key, job["jid"])) }
            Sidekiq::Status.send(:store_status, job["jid"], status, life) if life.positive?
          end
        end

        protected

        def store_status(jid, status, *)
          has_raised = %i[failed retrying].include?(status)
          status = :queued if has_raised && $!.is_a?(Limiter::Wait) # rubocop:disable Style/SpecialGlobalVars
          execution = Core::Execution.current
          status = :stopped if has_raised ? execution&.cancelled? : execution&.expected == :skipped
          super
        end
      end
    end
  end
end
