# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Supervisor
      # Decides whether the `sidekiq` command becomes a supervisor, and ties a worker to the one that forked it.
      module Supervision
        Configuration.define(:processes, 1, "a whole number from 1 to 256, or auto") do |value|
          choice(%i[auto], value) || whole(1..256, value)
        end
        Configuration.define(:max_memory, nil, "megabytes, as a whole number from 1 to 1048576, or off",
                             off: nil) do |value|
          whole(1..1_048_576, value)
        end
        Configuration.define(:refork_after, nil, "a number of jobs from 1 to 1000000000, or off", off: nil) do |value|
          whole(1..1_000_000_000, value)
        end

        class << self
          # Set in a supervisor with `refork_after`, for its workers.
          attr_accessor :refork

          # At `require`. True if the `sidekiq` command is loading the app, whose settings may yet ask for workers.
          def prepare
            return false unless defined?(Sidekiq::CLI) && Core::Compat.defines?(Sidekiq::CLI, :rails_app?)

            cli = Sidekiq::CLI.instance
            Native::Supervisor.forbid_threads if cli.config && !cli.launcher
            true
          end

          # At `:startup`, which a supervisor never reaches.
          def allow_threads = Native::Supervisor.allow_threads

          # Whether this process is to become a supervisor.
          def forks? = wanted? && !Native::Supervisor.supervised?

          def processes = settings.processes == :auto ? Native::Supervisor.available_cores : settings.processes

          # Before a worker takes its first job.
          def register(config, identity)
            if Native::Supervisor.supervised?
              send_registration(identity)
              # A callable password or a certificate may change.
              config.on(:beat) { send_registration(identity) }
              refork&.note_boot
            elsif wanted?
              Core::Report.warn("processes and max_memory are ignored, since they need the sidekiq command, " \
                                "and an app that loads this gem as it boots")
            elsif settings.refork_after
              Core::Report.warn("refork_after is ignored, since there are no other workers to fork; set processes")
            end
          end

          private

          def settings = Core::Setup.configuration

          def wanted? = settings.enabled && (processes > 1 || !settings.max_memory.nil?)

          def send_registration(identity)
            Native::Supervisor.register(identity, Core::Instance.current.redis_settings.dump)
          end
        end
      end
    end
  end
end
