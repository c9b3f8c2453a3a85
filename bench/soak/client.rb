# frozen_string_literal: true

require_relative "app"
require_relative "steps"

module SoakRun
  # The web process of the soak. It uses the gem's calls over and over, with ids and keys that never repeat.
  class Client
    EMPTY_JOBS_A_ROUND = 150
    EACH_ROUND = %i[empty_jobs job_options limits ordered_key debounce tenant outbox reliable_push batch waiter].freeze
    EACH_TENTH_ROUND = %i[endings waiting_jobs batch_steps batch_cancel look_ups cron pause].freeze
    LONGEST_BACKLOG = 1000
    DAY = 86_400

    # @param flaky_url [String] the same Redis, behind a link that is often cut
    def initialize(flaky_url)
      @flaky = Sidekiq::RedisConnection.create(url: flaky_url, size: 1, network_timeout: 0.5)
      @steps = Steps.new
      @round = 0
      @pushed = 0
      @doubtful = []
      @cancelled_batches = []
    end

    # A round takes a second, and the time of a stall is not made up. The process stays afterwards, since only it can
    # send what it has kept for the flaky link.
    def run
      await_gate("start")
      loop do
        began = realtime
        push_round unless backlog?
        break if gate_open?("stop")

        sleep [began + 1 - realtime, 0].max
      end
      note("stopped", pushed: @pushed, doubtful: @doubtful, troubled: @steps.troubled)
      await_gate("never")
    end

    private

    # On a busy machine the workers fall behind, and a growing queue would look like a leak.
    def backlog? = @steps.run(:backlog) { Sidekiq::Queue.new.size > LONGEST_BACKLOG }

    def push_round
      (EACH_ROUND + ((@round % 10).zero? ? EACH_TENTH_ROUND : [])).each { take(_1) }
      @round += 1
    end

    # A step that raises may not have pushed the jobs that it has noted.
    def take(step)
      @step = step
      @ids = []
      @steps.run(step) { send(step).then { @pushed += @ids.size } } || @doubtful.concat(@ids)
    end

    def owed_ids(count) = Array.new(count) { "#{@step}-#{SecureRandom.hex(6)}" }.tap { Ledger.owe(_1) }.tap { @ids.concat(_1) }

    def owed = owed_ids(1).first

    def new_key = rand(1 << 48)

    def new_batch = Sidekiq::Oxide::Batch.new.tap { _1.linger = 30 }

    def expect(wanted, found) = wanted == found || raise("expected #{wanted.inspect}, and found #{found.inspect}")

    def empty_jobs = Empty.perform_bulk(owed_ids(EMPTY_JOBS_A_ROUND).zip)

    def job_options
      [Retried, Expiring, Logged, Paused, Iterating].each { _1.perform_async(owed) }
      Plain.perform_in(2, owed)
      owed.then { |id| 2.times { Unique.perform_async(id) } }
      Encrypted.perform_async("order", { "id" => owed })
    end

    def limits
      Limited.perform_bulk(owed_ids(3).product([new_key]))
      Throttled.perform_async(owed)
    end

    def ordered_key = new_key.then { |key| [nil, *owed_ids(3)].each_cons(2) { |ahead, id| Ordered.perform_async(id, key, ahead) } }

    def debounce = new_key.then { |key| ["replaced", "replaced", owed].each { Debounced.perform_async(_1, key) } }

    def tenant = Current.set(account_id: new_key) { owed_ids(3).each { Tenanted.perform_later(_1, Current.account_id) } }

    def outbox
      ActiveRecord::Base.transaction do
        [Committing, Unique].each { _1.perform_async(owed) }
        new_batch.on(:success, Callback, "id" => owed).jobs { Plain.perform_async(owed) }
      end
      ActiveRecord::Base.transaction { Forbidden.perform_async("rolled back").then { raise ActiveRecord::Rollback } }
    end

    def reliable_push = owed_ids(2).each { |id| Sidekiq::Client.via(@flaky) { Plain.perform_async(id) } }

    def batch
      parent = new_batch.on(:success, Callback, "id" => owed)
      parent.jobs do
        Plain.perform_bulk(owed_ids(3).zip)
        new_batch.jobs { Plain.perform_async(owed) }
      end
      expect 4, parent.status.progress.total
    end

    def waiter = Sidekiq::Oxide::JobWaiter.track { Plain.perform_async(owed) }.result(0.5)

    def endings = [Dying, Overrunning, Cancelled, Busy].each { _1.perform_async(owed) }

    def waiting_jobs = Waiting.perform_bulk(owed_ids(30).zip)

    def batch_steps = new_batch.steps(Callback, %i[first_step second_step], "first" => owed, "second" => owed)

    # Redis would keep a cancelled batch for months, so each is deleted once its callback has run.
    def batch_cancel
      @cancelled_batches.reject! { |id, done| !Ledger.owed?(id) && done.status.delete.then { true } }
      id = owed
      doomed = new_batch.on(:finish, Callback, "id" => id)
      doomed.jobs { 3.times { Forbidden.perform_in(DAY, "cancelled with its batch") } }
      expect true, doomed.cancel
      @cancelled_batches << [id, doomed]
    end

    def look_ups
      account_id = new_key
      jids = Current.set(account_id:) { Array.new(2) { Forbidden.perform_in(DAY, "cancelled") } }
      expect :scheduled, Sidekiq::Oxide.job(jids.first).state
      expect :scheduled, Sidekiq::Oxide.cancel(jids.first)
      expect 1, Sidekiq::Oxide.search(arg: { account_id: }, state: :pending).cancel
      expect :cancelled, Sidekiq::Oxide.job(jids.last).state
      Sidekiq::Oxide.search(class: "SoakRun::Iterating").first(5).each { [_1.progress, _1.attempts] }
      Sidekiq::Oxide.costs
    end

    def cron
      Sidekiq::Oxide.cron.add("at-#{@round}", "* * * * * *", Plain, args: ["cron"])
      Sidekiq::Oxide.cron.remove("at-#{@round - 10}")
    end

    def pause
      (@round % 20).zero? ? Sidekiq::Oxide.pause_class(Paused) : Sidekiq::Oxide.resume_class(Paused)
      Sidekiq::Oxide.pause("later")
      Plain.set(queue: "later").perform_async(owed)
      Sidekiq::Oxide.resume("later")
    end
  end
end
