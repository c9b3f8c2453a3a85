# frozen_string_literal: true

RSpec.describe "Limits in the Web UI" do
  include WebUI
  include WaitListProbes

  it "shows each limit's use and backlog, its busiest keys, and the fair shares" do
    start_web
    expect(words(visit("oxide/limits").at("#oxide-limits p"))).to eq "No job is running or waiting under a limit."
    start_worker("-c", 10, setup: fixture("web_jobs"))
    { "acme" => 7, "small" => 1 }.each { |account, count| push_numbered("SyncAccount", 1..count) { ["gate", account] } }
    push_numbered("Export", 1..3) { %w[gate globex] }
    push_numbered("CallPartner", 1..5)
    await_events("start", 5)
    await_events("done", 2)
    await_waiting(9)

    page = await_rows("oxide/limits", "limits") { |limits| limits.find { _1["Limit"] == "partner" }["Running"] == "0" }
    expect(rows(page, "limits").map { _1.values_at("Limit", "Use", "Running", "Held back") }).to eq [
      ["SyncAccount", "2 of 2 at once for its busiest key, acme", "3", "5"], ["partner", "2 of 2 per 1 h", "0", "3"],
      ["Export", "2 of 2 at once for its busiest key, globex", "2", "1"]
    ]
    expect(rows(page, "keys").map { _1.values_at("Key", "Use", "Waiting") })
      .to eq [["acme", "2 of 2 at once", "5"], ["globex", "2 of 2 at once", "1"], ["small", "1 of 2 at once", "0"]]
    expect(rows(page, "shares").map(&:values)).to eq [%w[globex default 2 1]]
  end

  it "shows odd keys as text, a nil fair key and what is not yet sorted, and skips or retries a stopped key's head" do
    start_web
    heads = ["ann@example.com", "<b> bob"].each_with_index.map do |key, id|
      push("Stopping", id, key, "fail_until_mended", retry: 0).tap { push("Stopping", 10 + id, key) }
    end
    start_worker("-c", 1, setup: fixture("ordered_jobs"))
    eventually { entries("dead").size == 2 }
    push_numbered("Fair", 20..22) { [nil, "gate"] }
    await_events("start", 3)
    await_waiting(4)
    push("Quick")

    page = eventually do
      shown = visit("oxide/limits")
      shown if rows(shown, "shares").map(&:values) == [["(nil)", "default", "1", "2"]] && messages(shown).any?(/\A1 job .* not yet sorted/)
    end
    expect(rows(page, "heads").map { _1.values_at("Key", "Status", "Head", "Waiting") })
      .to contain_exactly(["ann@example.com", /\AStopped/, heads[0], "1"], ["<b> bob", /\AStopped/, heads[1], "1"])
    expect(page.css("#oxide-heads a").map { _1["href"] }).to include(*heads.map { end_with("oxide/job?jid=#{_1}") })
    expect(rows(visit("oxide/limits?filter=ann@"), "keys").map(&:values)).to eq [["ann@example.com", "Stopping", "1 of 1 at once", "1"]]
    expect(messages(visit("oxide"))).to include "2 ordered keys are stopped, because their heads have died."

    open_gate("mended")
    expect(messages(press(page, "Skip: #{heads[0]}"))).to include(start_with("The key goes on"))
    expect(messages(click_again)).to include(start_with("The key no longer waits"))
    press(visit("oxide/limits"), "Retry Now: #{heads[1]}")
    open_gate
    eventually { ([1, 10, 11] - ids).empty? }
    expect([ids & [0, 1, 11], entries("dead").size]).to eq [[1, 11], 1]
  end

  it "reads a sample of very many keys, and says so" do
    lists = Array.new(6000) { "*|Sync/0/#{_1}" }
    redis.call("SADD", "oxide:v1:waiting-queues", "default")
    redis.call("SADD", "oxide:v1:wait-lists:default", *lists)
    redis.call("EVAL", "for i = 2, #ARGV do redis.call('LPUSH', 'oxide:v1:wait-list:' .. ARGV[i] .. '@default', ARGV[1]) end", 0, payload("Sync"), *lists)
    start_web
    page = visit("oxide/limits")
    expect([messages(page), page.at("#oxide-keys .oxide-paging bdi").text]).to match [[include("5,000 keys")], "1 to 25 of 5,000"]
  end
end
