# frozen_string_literal: true

# What the soak's workers and its client both load: a database, tenants and the jobs.

require "active_record"
require "sidekiq/middleware/current_attributes"

require_relative "../../spec/fixtures/active_jobs"
require_relative "../support/app"
require_relative "jobs"

# A stall of the machine must not make the ledger miss a write.
Sidekiq.default_configuration.redis = { network_timeout: 60, pool_timeout: 60 }
# Logger 1.7 keeps every thread that has run a job with a `log_level`, and Sidekiq replaces a thread at each failed job.
# Stock has that leak too, and it would hide one of the gem's.
Sidekiq.logger.instance_variable_set(:@level_override, ObjectSpace::WeakKeyMap.new) if defined?(ObjectSpace::WeakKeyMap)
ActiveRecord::Base.establish_connection(ENV.fetch("DATABASE_URL"))
Sidekiq::CurrentAttributes.persist("SoakRun::Current")
Sidekiq::Oxide.configure do |oxide|
  oxide.outbox = true
  oxide.context_fields = %w[cattr]
end

Sidekiq::Oxide.after_fork { |index| note("forked", index) }
Sidekiq::Oxide.on(:leader) { note("leader") }
Sidekiq::Oxide.on(:job_end) do |ending|
  SoakRun::Ledger.settle(ending.job["args"].first) if SoakRun::HEARD_ENDS[ending.class_name] == ending.outcome
end
