# frozen_string_literal: true

require_relative "unconfirmed"

module Sidekiq
  module Oxide
    # Replicas that must have a write which guards a promise. `:auto` is one, where the master has any.
    Configuration.define(:wait_for_replicas, :auto, "a whole number from 0 to 100, auto or off", off: false) do |value|
      choice(%i[auto], value) || whole(0..100, value)
    end

    module Replicas
      # One master and its replicas. `src/features/replicas/` decides what has become of a write.
      class Group
        MOST_SENDS = 5
        SETTINGS_LIFE = 10
        SERVER = /^master_replid:\h+/
        # Names a copy that was made of a job in a failover.
        COPY = "oxide_failover"

        # How many replicas a write must reach. Nil means one, where the master has any.
        def self.wanted = Core::Setup.configuration.wait_for_replicas.then { _1 == :auto ? nil : _1 || 0 }

        attr_reader :native

        def initialize(process, settings)
          @settings = settings
          @read_at = Core::Clock.monotonic
          @native = Native::Replicas.new(process, Group.wanted, settings.dump)
        end

        def write(redis)
          MOST_SENDS.times do |earlier_sends|
            before = receipt(redis) if @native.expected? && !@native.idle?
            result = yield earlier_sends.positive?
            fate = @native.idle? ? :safe : await(redis, before)
            return result if fate == :safe
            break if fate == :unknown

            leave_master(redis)
          end
          raise Unconfirmed, "#{@settings.address} took a write, and went away before a replica had confirmed it"
        end

        def await_start(execution, once:, recorded:)
          return recorded ? :now : :refused if @native.idle?

          renew_login
          server = execution.server
          job = execution.job_hash
          identity = [job["jid"].to_s, job[COPY].to_s, execution.job] if once && job["jid"]
          @native.await_start(server.fetcher, server.identity, execution.token, recorded, identity)
        end

        private

        # Once any thread has heard of a new master, redis-client moves a connection there between two commands. So the
        # receipt is the write's only if the same server answered before it.
        def await(redis, before)
          info = receipt(redis) or return @native.expected? ? :lost : :safe
          return :lost if @native.expected? && before.to_s[SERVER] != info[SERVER]

          renew_login
          Core::Offload.call { @native.await_receipt(info) }
        ensure
          Core::Instance.current.report_events
        end

        # A client that reconnected would ask a server that may not have the write.
        def receipt(redis)
          redis.call_once("INFO", "replication")
        rescue RedisClient::CommandError
          ""
        rescue RedisClient::Error
          nil
        end

        # Sidekiq's client would stay with an old master until that is demoted.
        def leave_master(redis)
          redis.close
          redis.config.reset if redis.config.sentinel?
        end

        # The crate cannot ask a callable password again, or reread a certificate.
        def renew_login
          return if Core::Clock.monotonic - @read_at < SETTINGS_LIFE

          @read_at = Core::Clock.monotonic
          @native.update(@settings.dump)
        end
      end
    end
  end
end
