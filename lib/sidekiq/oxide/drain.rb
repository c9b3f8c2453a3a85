# frozen_string_literal: true

require_relative "core/server_part"

module Sidekiq
  module Oxide
    # A process's side of `sidekiq-oxide drain`. It answers the order, goes quiet, and exits once its jobs have ended.
    class Drain < Core::ServerPart
      # The hash has one of these under a worker's identity, until the worker puts its answer there. ALL also means
      # those of its supervisor's workers that are still booting, of which the command cannot know.
      ORDERS = [ONE = "one", ALL = "all"].freeze
      # Seconds that an order waits for a worker that is cut off from Redis.
      LIFE = 600

      def self.server_part(server) = new(server)

      def watch
        follow_order if @server.worker.take_drain_notice
        return unless @exits_by_itself && @server.launcher.managers.all? { _1.workers.empty? }
        return unless @server.fetcher.all_settled?

        @exits_by_itself = false
        ::Process.kill("TERM", ::Process.pid)
      end

      private

      def follow_order
        order = @server.config.redis { _1.call("HGET", Native::Keys::DRAIN, @server.identity) }
        return unless ORDERS.include?(order)
        return answer("monitor") unless @server.launcher

        Core::Report.info("told to drain, so this worker takes no more jobs")
        @server.quiet
        command? ? arrange_exit(order) : @server.launcher.quiet
        answer(command? ? "draining" : "embedded")
      end

      # An embedded Sidekiq's signals and exit are its host's.
      def command? = Sidekiq.server? && Sidekiq::CLI.instance.launcher.equal?(@server.launcher)

      def arrange_exit(order)
        return Native::Supervisor.report_drain(order == ALL) if Native::Supervisor.supervised?

        ::Process.kill("TSTP", ::Process.pid)
        @exits_by_itself = true
      end

      def answer(word)
        @server.config.redis do |redis|
          redis.multi do |all|
            all.call("HSET", Native::Keys::DRAIN, @server.identity, word)
            all.call("EXPIRE", Native::Keys::DRAIN, LIFE)
          end
        end
      end
    end
    private_constant :Drain
  end
end
