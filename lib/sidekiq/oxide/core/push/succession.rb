# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      class Push
        # The first step of a push: a running job may be pushing the one that goes on with its work.
        module Succession
          def self.on_push(push)
            execution = Execution.current
            return unless execution && push.jobs.any? { execution.same_job?(_1) }
            return :taken if push.jobs.one? && execution.forbids_successor?(push.jobs.first)

            push.jobs.product(Push.ties) { |job, key| execution.pass_on(job, key) }
            push.listeners << ->(written, _dropped) { execution.note_pushes(written) }
          end
        end
      end
    end
  end
end
