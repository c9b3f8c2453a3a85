# frozen_string_literal: true

require "securerandom"

require_relative "../core/scheduler"

module Sidekiq
  module Oxide
    module Failures
      # Takes a failed job through Sidekiq's client and this process's client middleware, as Sidekiq's own retry does.
      # The crate commits what the client would have written, and needs no Ruby for a job that nothing would change.
      class Client
        # For the crate, and why the first job that could not be pushed was not.
        attr_reader :settings, :problem

        def initialize(config)
          Core::Patches.install_in_client
          @retry = OperatorRetry.new
          settings = Core::Scheduler.new(config).settings
          @settings = JSON.generate(@retry.changes_every_job? ? settings.merge(through_ruby: true) : settings)
          @client = Sidekiq::Client.new(config:)
        end

        # Empty if middleware stops the job. Nil leaves it in its set.
        def writes_for(entry)
          job = Sidekiq.load_json(entry)
          raise ArgumentError, "it is not a job" unless job.is_a?(Hash)

          record_push(@retry.retried(job))
        rescue StandardError => e
          @problem ||= describe(e)
          nil
        end

        private

        def record_push(job)
          job["jid"] ||= SecureRandom.hex(12)
          Core::Push::Recording.record(@client.redis_pool, job["jid"]) { @client.push(job) }
        end

        # Sidekiq's and JSON's messages quote the job, whose arguments may be secret.
        def describe(error)
          return "it is not JSON" if error.is_a?(JSON::ParserError)

          "#{error.message.scrub[/\A[^`\n]{0,200}/].strip.delete_suffix(":")} (#{error.class})"
        end
      end
    end
  end
end
