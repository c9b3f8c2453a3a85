# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Actions
        class ChangeCron < Action
          OUTCOMES = {
            disabled: %w[success OxideNowDisabled], already_disabled: %w[info OxideAlreadyDisabled],
            enabled: %w[success OxideNowEnabled], already_enabled: %w[info OxideAlreadyEnabled],
            disabled_by_file: %w[warning OxideStaysDisabled], requested: %w[success OxideRunRequested],
            already_waiting: %w[info OxideRunAlreadyWaiting], already_run: %w[info OxideRunAlreadyDone]
          }.freeze

          does :run, :disable, :enable

          private

          def subject = "cron entry #{required("name")}"

          def perform
            name = required("name")
            reply = apply(name) or return tell("warning", "OxideNoSuchEntry", name:)
            tell(*OUTCOMES.fetch(reply.outcome), name:)
            tell("warning", "OxideRunsDropped", count: reply.dropped) if reply.dropped.positive?
            tell("warning", "OxideAwaitsPoller") if reply.awaits_poller?
          end

          def apply(name)
            return Cron::Control.run(name, form:, requests_seen:) if [nil, "run"].include?(request.param("do"))

            Cron::Control.public_send(choice("do", %w[disable enable]), name)
          end

          def form = request.param("form")&.then { _1.b[/\A\h{1,32}\z/] || request.unusable("form") }

          def requests_seen
            request.param("requests_seen")&.then { _1.b[/\A\d{1,18}\z/]&.to_i || request.unusable("requests_seen") }
          end
        end
      end
    end
  end
end
