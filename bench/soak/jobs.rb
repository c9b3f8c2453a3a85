# frozen_string_literal: true

require_relative "ledger"

# The jobs of the soak, one for each feature. Each takes its id in the ledger first.
module SoakRun
  # The jobs whose ids `on(:job_end)` strikes out, and the outcome that each must have.
  HEARD_ENDS = { "SoakRun::Empty" => :succeeded, "SoakRun::Dying" => :dead, "SoakRun::Overrunning" => :dead,
                 "SoakRun::Cancelled" => :cancelled, "SoakRun::Expiring" => :skipped }.freeze

  class Current < ActiveSupport::CurrentAttributes
    attribute :account_id
  end

  class Plain
    include Sidekiq::Job

    def perform(id, *) = Ledger.settle(id)
  end

  class Empty < Plain
    def perform(_id); end
  end

  # It is rolled back or cancelled.
  class Forbidden < Plain
    def perform(why) = Ledger.wrong("a job ran though it was #{why}")
  end

  class Retried < Plain
    sidekiq_options report_after: :retries
    sidekiq_retry_in { 1 }

    def perform(id)
      raise "on the first attempt" if Sidekiq.redis { _1.sadd("soak:failed", id) } == 1

      Sidekiq.redis { _1.srem("soak:failed", id) }
      super
    end
  end

  class Dying < Plain
    sidekiq_options retry: 0

    def perform(_id) = raise("always")
  end

  class Overrunning < Dying
    sidekiq_options max_runtime: 0.2

    def perform(_id) = sleep
  end

  # It is stuck, and then cancels itself through Redis, as an operator would. A request lapses if the worker stalls.
  class Cancelled < Plain
    def perform(_id)
      loop do
        sleep 1.5
        Sidekiq::Oxide.cancel(jid)
      end
    end
  end

  class Expiring < Plain
    sidekiq_options expires_in: 0.000001
  end

  class Limited < Plain
    sidekiq_limit concurrency: ->(_id, tenant) { 1 + (tenant % 2) }, key: ->(_id, tenant) { tenant }
    sidekiq_limit rate: 100, per: 1
    sidekiq_fair key: ->(_id, tenant) { tenant }
  end

  class Throttled < Plain
    def perform(id) = Sidekiq::Oxide::Limiter.window("partner", 100, :second).within_limit { super }
  end

  # A key's first job snoozes once, so that the others wait behind it.
  class Ordered < Plain
    sidekiq_limit concurrency: 1, ordered: true, on_death: :stop, key: ->(_id, key, _ahead) { key }

    def perform(id, key, ahead)
      raise Sidekiq::Oxide::Snooze.new(0.2, key: true) if ahead.nil? && Sidekiq.redis { _1.set("soak:snoozed:#{key}", 1, "NX", "EX", 60) }

      Ledger.wrong("#{id} overtook #{ahead}") if ahead && Ledger.owed?(ahead)
      super
    end
  end

  class Unique < Plain
    sidekiq_options unique_for: 600, rerun: false, expires_in: 600
  end

  class Debounced < Plain
    sidekiq_options debounce: 0.5, debounce_max: 2

    def self.sidekiq_unique_context(job) = job["args"].last
  end

  class Encrypted < Plain
    sidekiq_options encrypt: true

    def perform(_id, secret) = super(secret["id"])
  end

  # The others are quiet, or an hour's log would take gigabytes.
  class Logged < Plain
    sidekiq_options log_level: :info
  end

  class Busy < Plain
    def perform(id) = Computing.new.perform(10).then { super }
  end

  # A burst of these makes a worker add threads.
  class Waiting < Plain
    def perform(id) = sleep(0.7).then { super }
  end

  class Paused < Plain; end

  # A worker's own use of the database and the outbox.
  class Committing < Plain
    def perform(id) = ActiveRecord::Base.transaction { Plain.perform_async(id) }
  end

  class Iterating
    include Sidekiq::IterableJob

    STEPS = 5

    def build_enumerator(_id, cursor:) = array_enumerator([*1..STEPS], cursor:)

    def each_iteration(step, id)
      Sidekiq::Oxide.current_job.progress(step, STEPS)
      step == STEPS ? Ledger.settle(id) : sleep(0.2)
    end
  end

  class Tenanted < ActiveJob::Base
    sidekiq_options unique_for: 600
    sidekiq_limit concurrency: 2, key: -> { Current.account_id }
    sidekiq_fair key: -> { Current.account_id }
    retry_on IOError, wait: 0.2.seconds

    def perform(id, account_id)
      Ledger.wrong("#{id} ran for account #{Current.account_id.inspect}, not #{account_id}") unless Current.account_id == account_id
      raise IOError, "on the first attempt" if executions == 1

      Ledger.settle(id)
    end
  end

  class Callback
    def on_success(_status, options) = Ledger.settle(options["id"])

    def on_finish(status, options) = (Ledger.settle(options["id"]) if status.cancelled?)

    def first_step(options) = Plain.perform_async(options["first"])

    def second_step(options) = Plain.perform_async(options["second"])
  end
end
