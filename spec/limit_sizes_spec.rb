# frozen_string_literal: true

RSpec.describe "A limit whose size is a lambda" do
  include WaitListProbes

  it "gives each key its own size, and a new one to the jobs that wait" do
    { "small" => 1, "large" => 3, "wrong" => 0 }.each { |key, size| write(key, size.to_s) }
    push_numbered("ByPlan", 1..6) { "small" }
    push_numbered("ByPlan", 11..16) { "large" }
    push("ByPlan", 20, "wrong")
    start_worker("-c", 12, setup: fixture("ordered_jobs"))
    await_waiting(8)
    expect(await_events("start", 4).map { _1["id"] }).to contain_exactly(1, 11, 12, 13)
    expect(eventually { entries("retry").first }["error_message"]).to start_with "the result of concurrency in sidekiq_limit of ByPlan is 0"

    # A push tells of the new size at once, and otherwise a worker's review, as at its boot.
    { "small" => 2, "large" => 5 }.each { |key, size| write(key, size.to_s) }
    push("ByPlan", 7, "small")
    await_events("start", 5)
    start_worker(setup: fixture("ordered_jobs"))
    expect(await_events("start", 7).map { _1["id"] }).to contain_exactly(1, 2, *11..15)
    open_gate
    await_events("done", 13)
    expect([most_at_once(1..7), most_at_once(11..16)]).to eq [2, 5]
    await_no_leftovers
  end

  it "tells a test a job's keys and sizes, and refuses wrong options where the class is defined" do
    write("acme", "4")
    limits, refusals = script(<<~RUBY, setup: fixture("ordered_jobs"), env: { "REDIS_URL" => "unix://#{dir}/none" })
      limits = [ByPlan.sidekiq_limits_for(1, :acme), OrderedAndLimited.sidekiq_limits_for(1, nil), TwentyAtAPace.sidekiq_limits_for,
                ActiveOneAnAccount.sidekiq_limits_for(1, account: 7), Fair.sidekiq_fair_key_for(1, "acme")]
      wrong = [{ concurency: 1 }, { concurrency: 2, ordered: true }, { concurrency: -> { 1 }, ordered: true }, { concurrency: 1, ordered: "yes" },
               { concurrency: 1, on_death: :stop }, { concurrency: 1, ordered: true, on_death: :hold },
               { concurrency: 1, ordered: true, name: "second" }, { concurrency: 1, key: -> { 1 }, name: "hooks" }]
      [limits, wrong.map { |options| Class.new(Ordered).sidekiq_limit(**options) rescue $!.message }]
    RUBY
    expect(limits).to eq [[{ "name" => "ByPlan", "key" => "acme", "concurrency" => 4 }],
                          [{ "name" => "hooks", "key" => nil, "concurrency" => 1, "ordered" => true }, { "name" => "all", "concurrency" => 1 }],
                          [{ "name" => "TwentyAtAPace", "rate" => 20, "per" => 0.25 }],
                          [{ "name" => "ActiveOneAnAccount", "key" => 7, "concurrency" => 1 }], "acme"]
    expect(refusals).to match [/no option concurency/, /\Aordered .* concurrency: 1/, /\Aordered .* concurrency: 1/, /\Aordered .* true or false/,
                               /\Aon_death .* unless the limit is ordered/, /:skip or :stop/, /only one key/, /limits to 1 in order and not 1\z/]
  end
end
