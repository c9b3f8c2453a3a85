# frozen_string_literal: true

require_relative "lock"
require_relative "../core/part"

module Sidekiq
  module Oxide
    module Unique
      # Keeps one attempt at a unique job apart from its twins.
      class Turn < Core::Part
        # The lock of the job that is running here, until its attempt is over. In a worker, an inline job is a part of
        # the one that runs it. Under `inline!` it stands for a job in another process.
        def self.carried_lock(execution = Core::Execution.current)
          return if execution.nil? || execution.outcome

          execution.inline? && execution.process ? carried_lock(execution.outer) : execution.job_hash[Lock::KEY]&.to_s
        end

        # False if a twin is running, and the job has gone to wait for it.
        def take
          job = @execution.job_hash
          # A turn needs a place in a working set, which a job from another gem's fetcher lacks.
          return Lock.note_start(job).then { true } unless @execution.own_fetch?

          lock = job[Lock::KEY].to_s
          fetcher = @execution.server.fetcher
          token = @execution.token
          return true if Native::Unique.take_turn(fetcher, token, lock, Lock.life(job), Lock.until_start?(job))

          # The twin's end brings it back at once. This time is for a twin that crashes.
          @execution.give_up([[:behind_twin, Time.now.to_f + Core::Setup.configuration.lease, lock]])
        end

        # The thread's next job may push a twin of this one, which the lock would drop if Redis still had it.
        def after_settlement = (@execution.await_settlement if @execution.outcome)
      end
    end
  end
end
