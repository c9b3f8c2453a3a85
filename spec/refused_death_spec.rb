# frozen_string_literal: true

RSpec.describe "A dead entry that Redis refuses" do
  it "holds back the death handlers, and no other job, until Redis takes it" do
    redis.call("SET", "dead", "of another type")
    jid = push("Failing", retry: 0)
    push_raw("[]")
    push("Quick", 1)
    start_worker("-c", 1, lease: 2)
    await_events("done")
    expect(events("death")).to be_empty

    redis.call("DEL", "dead")
    await_events("death", 2)
    expect([entries("dead").size, events("death").size, entries("dead").map { _1["jid"] }]).to match [2, 2, include(jid)]
  end
end
