# frozen_string_literal: true

require_relative "fixtures/combinations/plan"

# Each feature has specs of its own. This is for where they meet. SEEDS=1..50 draws other cases.
RSpec.describe "Jobs with random features, tenants and endings" do
  include WaitListProbes

  let(:cases) { Combinations::Case.draw(seed, 150) }
  let(:intended_errors) { /\AIOError|::(Unwanted|MaxRuntimeExceeded|JobInterrupted|OverLimit)\z/ }
  let(:env) do
    { "SEED" => seed.to_s, "CASES" => cases.size.to_s, "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => "1:#{"ab" * 32}",
      "SIDEKIQ_OXIDE_RELIABLE_PUSH" => (seed % 3).zero?.to_s }
  end

  before { RSpec::Support::ObjectFormatter.default_instance.max_formatted_output_length = 5000 }

  # A lease that lapses on a busy machine repeats jobs, which only a run with a crash allows.
  def worker = start_worker("-c", 5, setup: fixture("combinations/app"), env:, lease: seed.even? ? 2 : 10, max_recoveries: 10)

  def await_more_starts(count)
    target = events("start").size + count
    eventually do
      # The workers may have got through the queue already.
      make_due("schedule") if redis.call("LLEN", "queue:default").zero?
      events("start").size >= target
    end
  end

  # Each place that a job can be in, read in one step, since jobs move.
  def unfinished
    redis.call("EVAL", <<~LUA, 0)
      local count = redis.call('LLEN', 'queue:default') + redis.call('ZCARD', 'retry') + redis.call('ZCARD', 'schedule')
      for _, key in ipairs(redis.call('KEYS', 'oxide:*')) do
        if key:find(':working:') then
          for _, field in ipairs(redis.call('HKEYS', key)) do count = count + (field:find('^%d') and 1 or 0) end
        elseif key:find(':wait%-list:') or key:find(':unclassified:') or key:find(':held') then
          count = count + 1
        end
      end
      return count
    LUA
  end

  def await_settled = eventually(90) { %w[retry schedule].each { make_due(_1) } && unfinished.zero? }

  def audit(heard, crashed:)
    by_work = events.group_by { _1["id"] }
    dead = entries("dead").group_by { [(_1["wrapped"] || _1["class"])[/\d+/].to_i, _1["cattr"].to_s[/acme|globex/]] }
    cases.flat_map do |kase|
      kase.tenants.flat_map do |tenant|
        work = [kase.number, tenant]
        faults = CombinationAudit.new(kase, by_work.fetch(work, []), dead: dead.fetch(work, []), heard: heard[work], crashed:).faults
        faults.map { "#{kase.to_h} for #{tenant.inspect}: #{_1}" }
      end
    end
  end

  def overlapping
    apart = cases.select { _1.with?(:concurrency) || _1.with?(:ordered) || _1.takes_turns? }.map(&:number)
    steps = events.select { %w[start left].include?(_1["kind"]) && apart.include?(_1["id"].first) }.group_by { _1["id"] }
    steps.select { |_work, own| own.each_cons(2).any? { _1["kind"] == _2["kind"] } }.keys
  end

  def leaked(workers)
    stored = redis.call("KEYS", "*").join + entries("dead").to_s + workers.map(&:log).join
    cases.select { _1.with?(:encrypted) }.map { Combinations.secret(_1.number) }.select { stored.match?(/#{_1}\b/) }
  end

  Range.new(*ENV.fetch("SEEDS", "1..3").split("..").map(&:to_i).minmax).each do |seed|
    context "with seed #{seed}" do
      let(:seed) { seed }

      it "each ran, is dead, or was dropped because someone asked#{", through a crash" if seed.even?}" do
        client = start_script("Combinations::Client.new.run", setup: fixture("combinations/client"), env:)
        client.await(/^pushed$/)
        workers = [worker, worker].tap { open_gate("workers") }
        client.await("resumed")
        workers.first.tap { await_more_starts(10) }.kill if seed.even?
        await_settled
        open_gate("settled")

        expect(audit(finish(client).to_h, crashed: seed.even?)).to eq []
        expect(overlapping).to eq [] unless seed.even?
        expect(leaked(workers)).to eq []
        expect(own_keys.grep(/:(unique|holds|heads|key-notes|wait-lists|blocked|batches:open)(:|\z)/)).to eq []
        expect(job_errors.grep_v(intended_errors)).to eq []
      end
    end
  end
end
