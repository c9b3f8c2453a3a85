# frozen_string_literal: true

module Sidekiq
  module Oxide
    # The cron poller, and the schedule that it reads.
    module Cron
      # What an operator does to an entry, from any process. Each method returns a Reply, or nil if no process has
      # registered an entry of that name.
      module Control
        # `dropped` counts the runs that were waiting to be pushed, and now will not be.
        Reply = Data.define(:outcome, :dropped, :poller_alive) do
          # Whether the entry is meant to run, and no poller is alive to push it.
          def awaits_poller? = !poller_alive && %i[enabled already_enabled requested already_waiting].include?(outcome)
        end

        class << self
          # The outcome is :disabled or :already_disabled.
          def disable(name) = apply(name, action: :disable)

          # The outcome is :enabled, :already_enabled, or :disabled_by_file for an entry with `status: disabled`.
          def enable(name) = apply(name, action: :enable)

          # The outcome is :requested, :already_waiting, or :already_run for the repeat of a request that is done.
          # A page passes a name for its form, and the entry's "run_requests" as it showed them. By those a double click
          # is told from another request.
          def run(name, form: nil, requests_seen: nil) = apply(name, action: :run, form:, requests_seen:)

          private

          def apply(name, **action)
            json = Core::Instance.current.with_pool { Native::Cron.control_entry(_1, name, JSON.generate(action)) }
            reply = JSON.parse(json, symbolize_names: true)
            Reply.new(**reply, outcome: reply[:outcome].to_sym) if reply
          end
        end
      end
    end
  end
end
