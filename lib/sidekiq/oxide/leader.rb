# frozen_string_literal: true

require_relative "leader/candidacy"

module Sidekiq
  module Oxide
    # The app's own elected role. A worker stands for it only once the app has asked about it, or given a hook.
    # What is kept here survives a fork, so that each of a supervisor's workers has it.
    module Leader
      @hooks = { leader: [], leader_lost: [] }.freeze
      @wanted = false

      class << self
        # Not for a monitor, which cannot do a leader's work.
        def server_part(server) = (Candidacy.new(server) if server.launcher)

        def wanted? = @wanted

        def hooks(event) = @hooks.fetch(event)

        def hook_lists = @hooks.values

        def on(event, hook)
          raise ArgumentError, "on(#{event.inspect}) needs a block" unless hook

          hooks(event) << hook
          stand
          nil
        end

        def leader? = stand&.leader? || false

        private

        def stand
          @wanted = true
          Core::Instance.current.server&.part(Candidacy)&.tap(&:stand)
        end
      end
    end
    private_constant :Leader
  end
end
