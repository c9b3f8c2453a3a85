# frozen_string_literal: true

require_relative "journal"
require_relative "kinds"

# The jobs of the chaos run. One records "done" only where nothing more is owed to it, so a dropped retry counts as lost.
module ChaosRun
  class Fatal < StandardError; end
  class SlowToReport < StandardError; end

  # Outlasts the shutdown deadline of a worker that gets TERM soon after the start.
  LONG_SECONDS = 2.5

  class Plain
    include Sidekiq::Job

    sidekiq_retry_in { 1 }

    # Whether this payload has been in the retry set. A job that fails until then fails on a repeated first attempt too,
    # which is what could write a second retry.
    attr_accessor :retried

    def perform(id)
      @id = id
      record("start")
      work
    end

    # Our middleware calls this once `perform` has returned.
    def after_perform; end

    private

    def record(event) = Journal.record(event, @id)

    def work = finish_after(0.001)

    def finish_after(seconds)
      sleep seconds
      record("done")
    end
  end

  class Slow < Plain
    def work = finish_after(0.3)
  end

  class Retried < Plain
    def work = retried ? super : raise("on the first attempt")
  end

  class SlowlyReported < Plain
    def work = retried ? super : raise(SlowToReport, @id.to_s)
  end

  class FailingInMiddleware < Plain
    def work = (super if retried)

    def after_perform = (raise "in the middleware" unless retried)
  end

  class FailingInReloader < Plain
    def work = retried ? super : Thread.current[:fail_in_reloader] = true
  end

  class SwallowingShutdown < Plain
    def work
      finish_after(LONG_SECONDS)
    rescue Sidekiq::Shutdown
      record("swallowed")
    end
  end

  class ExitingThread < Plain
    def work = Thread.exit
  end

  class KilledThread < Plain
    def work
      Thread.new(Thread.current, &:kill)
      sleep
    end
  end

  class RaisingShutdown < Plain
    def work = raise(Sidekiq::Shutdown)
  end

  class BreakingDeathHandler < Plain
    def work = raise(Fatal)
  end

  class Limited < Plain
    sidekiq_limit concurrency: 1, key: ->(id) { id % LIMIT_KEYS }

    def work = finish_after(0.02)
  end

  class RateLimited < Plain
    sidekiq_limit rate: RATE, per: RATE_PERIOD

    # A frozen process can reach `perform` long after the gem has counted the start. The reloader comes before that.
    def work
      Journal.record("admitted", @id, Thread.current[:reloaded_at])
      super
    end
  end

  class Fair < Plain
    sidekiq_fair key: ->(id) { id % 7 }
  end

  class Unique < Plain
    def work
      record("unlocked") unless Sidekiq.redis { _1.get("oxide:v1:unique:#{@id}") }
      super
    end
  end

  class Once < Slow
    sidekiq_options rerun: false
  end

  class LongOnce < SwallowingShutdown
    sidekiq_options rerun: false
  end
end
