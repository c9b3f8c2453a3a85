# frozen_string_literal: true

require_relative "../outbox"
require_relative "commit"
require_relative "deferral"
require_relative "jobs"
require_relative "savepoint_watch"
require_relative "sweeps"

module Sidekiq
  module Oxide
    module Outbox
      # The steps of the outbox. They are not on Outbox itself, whose methods are public.
      # @api private
      module Feature
        Delivery.kinds[Jobs::KIND] = Jobs

        class << self
          def on_require(settings) = (use(settings.outbox) unless settings.switch(:enabled) == false)

          def on_configure(settings)
            use(settings.enabled && settings.outbox)
            check_before_serving if Outbox.setting
          end

          def push_condition = (-> { Outbox.transactions.any? } if Outbox.setting)

          # A job that Sidekiq pushes again has left its set already, so a rollback would lose it.
          def on_push(push)
            return if !Outbox.setting || Core::Push::StoredJobs.in?(push)
            return follow_in_test(push) unless Core::Push::SINKS.current.redis?

            transaction = Outbox.transaction if push.sink.redis?
            push.sink = Jobs.new(transaction) if transaction
          end

          def on_launch(_config) = (Database.check_all if Outbox.setting)

          def server_part(server) = (Sweeps.new(server) if Outbox.setting && server.launcher)

          private

          def use(setting)
            Outbox.setting = setting
            return unless setting

            # A client with a middleware chain of its own would never install the patch.
            Core::Patches.install_in_client
            Core::Push::StoredJobs.watch
            Deferral.install
            return unless defined?(::ActiveSupport.on_load)

            ::ActiveSupport.on_load(:active_record) { [Transactions, SavepointWatch].each(&:watch) }
          end

          # Rails calls this hook in a web server only. The generator and the migration must boot without the table.
          def check_before_serving
            return if @checks_server || !defined?(::Rails.application) || !::Rails.application

            @checks_server = true
            ::Rails.application.server { Database.check_all if Outbox.setting }
          end

          def follow_in_test(push)
            jobs = push.jobs.map { _1.values_at("jid", "queue", "class") }
            Outbox.transaction&.after_rollback { jobs.each { Sidekiq::Queues.delete_for(*_1) } }
          end
        end
      end
    end
  end
end
