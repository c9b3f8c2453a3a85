# frozen_string_literal: true

require_relative "../core/server_part"

module Sidekiq
  module Oxide
    module Leader
      # One worker's part in the election. The crate keeps the role, and a Ruby thread runs the app's hooks.
      class Candidacy < Core::ServerPart
        def initialize(server)
          super
          @lock = Mutex.new
        end

        def start = (stand if Leader.wanted?)

        def stand
          return if @candidate

          @lock.synchronize do
            next if @candidate || @stopped

            @candidate = @server.worker.candidate(@server.identity, Core::Setup.configuration.lease.to_f)
            @service = Core::Service.new(:leader) { follow_role }
          end
        end

        def leader?
          return false unless @candidate

          @candidate.await_first_round unless @asked_before
          @asked_before = true
          !@candidate.tenure.nil?
        end

        def quiet
          @lock.synchronize { @stopped = true }
          @candidate&.resign
        end

        # A hook that has not ended by now has the role no longer.
        def join
          super
          @candidate&.leave
        end

        private

        # `@tenure` is the one that the hooks have been told of.
        def follow_role
          tenure = @candidate.tenure
          return lose if @tenure && @tenure != tenure
          return gain(tenure) if tenure && !@tenure
          return announce if @tenure && @announced < Leader.hooks(:leader).size
          return @candidate.await_change if @tenure || !@stopped

          # Only now, so that the next leader's hooks do not run beside this one's.
          @candidate.leave
          @service.stop
        end

        def gain(tenure)
          @tenure = tenure
          @announced = 0
          Core::Report.info("this process is the leader")
        end

        # One hook a round, so that the rest are left out if the role is lost, and one that is added late runs too.
        def announce
          @announced += 1
          call(Leader.hooks(:leader)[@announced - 1], :leader)
        end

        def lose
          @tenure = nil
          Core::Report.info("this process is no longer the leader")
          Leader.hooks(:leader_lost).each { |hook| call(hook, :leader_lost) }
        end

        def call(hook, event)
          hook.call
        rescue StandardError, ScriptError => e
          Core::Report.error(e, context: "Error in a #{event.inspect} hook")
        end
      end
    end
  end
end
