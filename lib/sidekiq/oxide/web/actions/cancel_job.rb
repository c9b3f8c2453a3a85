# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Actions
        class CancelJob < Action
          does :cancel

          private

          def subject = "job #{required("jid")}"

          def perform
            jid = required("jid")
            case Oxide.cancel(jid)
            when :running then tell_of_running(jid)
            when :fetched then tell("warning", "OxideCancelUnconfirmed", jid:).tap { audit.count = 1 }
            when nil then tell("info", "OxideNothingToCancel", jid:)
            else tell("success", "OxideCancelledElsewhere", jid:)
            end
          rescue ArgumentError
            tell("warning", "OxideCannotCancel", jid:)
          end

          def tell_of_running(jid)
            job = Running::Jobs.list(jid:).unstoppable or return tell("success", "OxideToldToStop", jid:)

            audit.count = 1
            tell("warning", "OxideCannotStop", jid:, process: job.process)
          end
        end
      end
    end
  end
end
