# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      class Push
        # The first step of a push: a running job may be pushing the one that goes on with its work.
        module Succession
          def self.on_push(push)
            successor = Execution.current&.successor
            return unless successor && push.jobs.any? { successor.same_job?(_1) }
            return :taken if push.jobs.one? && successor.forbids?(push.jobs.first)

            push.jobs.product(Push.ties) { |job, key| successor.pass_on(job, key) }
            push.listeners << ->(written, _dropped) { successor.note_pushes(written) }
          end
        end
      end
    end
  end
end
