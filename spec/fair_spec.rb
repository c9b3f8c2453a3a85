# frozen_string_literal: true

RSpec.describe "sidekiq_fair" do
  include WaitListProbes

  def accounts(kind = "start") = events(kind).map { _1["account"] }

  # One job keeps the only thread until all that the block pushes is in wait lists.
  def run_behind_gate(count, *, **)
    push("Fair", 0, "first", "gate")
    yield
    worker("-c", 1, *, **)
    eventually { jobs_in_wait_lists >= count }
    open_gate
  end

  it "has a quiet key take turns with a flood, each in its own order" do
    run_behind_gate(1010) do
      push_numbered("Fair", 1..1000) { ["flood", 0.01] }
      push_numbered("Fair", 1001..1010) { ["quiet", 0.01] }
    end
    eventually { accounts("done").count("quiet") == 10 }
    expect(accounts.rindex("quiet")).to be < 200
    expect(ids("start").partition { _1 > 1000 }).to all(satisfy { _1 == _1.sort })
  end

  it "finds a quiet key behind 50,000 jobs while every thread is busy" do
    push_numbered("Fair", 1..50_000) { %w[flood gate] }
    push_numbered("Fair", [50_001]) { "quiet" }
    worker("-c", 2)
    eventually { own_keys.grep(/wait-list:quiet/).any? || accounts.include?("quiet") }
    open_gate
    eventually { accounts.include?("quiet") }
    expect(accounts.index("quiet")).to be < 100
  end

  it "counts thread time, and not starts" do
    run_behind_gate(404) do
      push_numbered("Fair", 1..4) { ["slow", 0.3] }
      push_numbered("Fair", 5..404) { ["quick", 0.005] }
    end
    eventually { accounts.count("slow") == 4 }
    expect(accounts.first(accounts.rindex("slow")).count("quick")).to be > 12
  end

  it "gives a key that is alone every thread" do
    push_numbered("Fair", 1..20) { %w[a gate] }
    worker("-c", 4)
    expect(await_events("start", 4).map { _1["id"] }).to match_array 1..4
  end

  it "gives each of two keys half of the threads" do
    push_numbered("Gated", 1..4) { "free" }
    worker("-c", 4)
    await_events("start", 4)
    push_numbered("Fair", 5..24) { [_1 < 20 ? "a" : "b", "gate"] }
    open_gate("free")
    await_events("start", 8)
    expect(accounts.compact.tally).to eq("a" => 2, "b" => 2)
  end

  it "gives jobs without a key their turn, and jobs of other classes" do
    run_behind_gate(2005) do
      push_numbered("Fair", 1..2000) { ["flood", 0.005] }
      push_numbered("Fair", 2001..2005) { [nil, 0.005] }
    end
    push_many("Quick", 3001..3005)
    eventually { ids.count { _1 > 2000 } == 10 }
    expect(ids.rindex { _1 > 2000 }).to be < 1000
  end

  it "keeps its turns beside a backlog of other classes" do
    push_numbered("Fair", 1..20) { ["a", 0.001] }
    push_numbered("Napping", 21..5000)
    worker("-c", 2, setup: "class Napping < Quick; def perform(id) = (sleep 0.001; super); end")
    eventually { accounts("done").count("a") == 20 }
    expect(ids.rindex { _1 <= 20 }).to be < 2500
  end

  it "takes turns under a limit that the keys share" do
    push_numbered("FairOneAtATime", 1..500) { ["flood", 0.01] }
    push_numbered("FairOneAtATime", 501..505) { ["quiet", 0.01] }
    worker
    eventually { accounts("done").count("quiet") == 5 }
    expect([accounts.rindex("quiet"), most_at_once]).to match [be < 250, 1]
  end

  it "leaves the order of queues as it is" do
    run_behind_gate(20, "-q", "default", "-q", "low") do
      push_numbered("Fair", 1..20) { _1 % 3 }
      push_numbered("Fair", 21..30, queue: "low") { "low" }
    end
    await_events("done", 31)
    expect(accounts.last(10)).to all eq "low"
  end

  it "leaves nothing behind for many keys" do
    push_numbered("Fair", 1..5000) { _1 }
    worker
    await_events("done", 5000)
    await_no_leftovers
  end
end
