# frozen_string_literal: true

require_relative "../replicas"
require_relative "membership"

module Sidekiq
  module Oxide
    class Batch
      # A failover can lose the script that queued a callback, which is then queued again. So a callback starts only
      # once the replicas have it. This is a feature of its own, so that a batch's other jobs do not pass through it.
      module CallbackStart
        def self.job_fields = [Membership::CALLBACK]

        def self.before_perform(execution, _instance) = (!execution.own_fetch? || Replicas.start?(execution)) && yield
      end
    end
  end
end
