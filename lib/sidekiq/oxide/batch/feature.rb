# frozen_string_literal: true

require_relative "../batch"

module Sidekiq
  module Oxide
    class Batch
      # The steps of batches. They are not on Batch itself, whose methods are public.
      module Feature
        def self.on_require(_settings) = JobMethods.install

        def self.ties = [Membership::KEY]

        # A job's successor stays in its batch, and so does a scheduled member that the API queues.
        def self.on_push(push)
          block = JobsBlock.current
          job = push.jobs.first
          return if !block || !push.new? || Membership.member?(job) || Core::Execution.current&.succeeded_by?(job)

          block.accept(Additions::Jobs.new(push))
          :taken
        end
      end
    end
  end
end
