# frozen_string_literal: true

# What a release has stored must open in every later one. Add a case for each format version, and never edit one.
require "zlib"

RSpec.describe "Redis as format version 1 left it" do
  it "gives up a dead process's jobs, with their strikes" do
    fresh, struck, pill = %w[fresh struck pill].map { payload("Quick", _1) }
    redis.call("ZADD", "oxide:v1:leases", 1000, "old:1:abc")
    redis.call("HSET", "oxide:v1:processes", "old:1:abc", '{"lease":30000,"quiet":false,"running":2,"buffered":1}')
    redis.call("HSET", "oxide:v1:working:old:1:abc", "epoch", 2, "7:0:default", fresh, "8:3:default", struck, "9:3:default", pill, "started:9", 1)
    push_raw(waiting = payload("Quick", "waiting pill"))
    redis.call("ZADD", "oxide:v1:strikes", (Time.now.to_i * 1000) + 4, waiting)
    start_worker("-c", 1, lease: 1)
    await_events("done", 2)
    await_job_errors(2)
    expect([ids, entries("dead").map { _1["args"].first }]).to eq [%w[fresh struck], ["waiting pill", "pill"]]
  end

  it "runs a pending cron occurrence, and shows its entries and incidents" do
    timing = '{"cron":"@yearly UTC","zone":"UTC","enabled":true}'
    redis.call("HSET", "oxide:v1:cron:entries", "yearly", JSON.generate(timing:, class: "Quick", file: "abc", last: Time.now.to_i, ran: 1_700_000_000))
    redis.call("ZADD", "oxide:v1:cron:files", Time.now.to_i, "abc")
    redis.call("ZADD", "oxide:v1:cron:pending", 0, "1700000000:yearly")
    redis.call("HSET", "oxide:v1:cron:claims", "1700000000:yearly", "old:1:abc")
    redis.call("LPUSH", "oxide:v1:incidents", '{"kind":"recovery","at":1.5,"process":"old","count":1,"jids":["a"]}',
               '{"kind":"pill","at":2.5,"class":"Quick","jid":"b","kept":true}')
    start_worker(cron_file: write("cron.yml", "yearly: { cron: '@yearly UTC', class: Quick }"))
    await_events("done")
    status = JSON.parse(command("status", "--json").tap(&:wait).log)
    expect(status).to include("cron" => [include("last_run" => 1_700_000_000)], "incidents" => [include("jid" => "b"), include("jids" => ["a"])])
    expect(status["incidents"].last["jobs"]).to eq [{ "jid" => "a", "class" => nil, "queue" => nil, "age" => nil }]
  end

  it "runs the jobs in its wait lists, and ends their locks" do
    list = "a|Gone/0/k"
    redis.call("SADD", "oxide:v1:waiting-queues", "default")
    redis.call("HSET", "oxide:v1:wait-state:default", "jobs", 2, "ready", 0, "clock", 1, "fair:a", "2 1 0 2", "size:Gone/0/", 1)
    redis.call("LPUSH", "oxide:v1:wait-list:#{list}@default", payload("Quick", "waiting", unique_for: 600, oxide_lock: "abc:first"))
    redis.call("SET", "oxide:v1:unique:abc", "first", "EX", 600)
    redis.call("SADD", "oxide:v1:wait-lists:default", list)
    redis.call("ZADD", "oxide:v1:blocked:Gone/0/k@default", 2, list)
    redis.call("SADD", "oxide:v1:blocked-queues:Gone/0/k", "default")
    redis.call("HSET", "oxide:v1:blocked-counts:default", "Gone", 1)
    redis.call("ZADD", "oxide:v1:slots:Gone/0/k", 10**15, "old:1:abc:7")
    redis.call("HSET", "oxide:v1:holds:old:1:abc", "7:0:default", list)
    redis.call("SADD", "oxide:v1:holders", "old:1:abc")
    redis.call("HSET", "oxide:v1:working:old:1:abc", "epoch", 1, "created", 1, "7:0:default", payload("Quick", "holding"))
    redis.call("ZADD", "oxide:v1:leases", 1000, "old:1:abc")
    redis.call("LPUSH", "oxide:v1:unclassified:default", payload("Quick", "unclassified"))
    start_worker(lease: 1)
    await_events("done", 3)
    expect(ids - ["unclassified"]).to eq %w[holding waiting]
    eventually { own_keys.grep(/:unique:|wait|slots|hold|blocked|classif/).empty? }
  end

  it "carries a batch on to its callback, and its parent's" do
    %w[parent child].each do |bid|
      callback = payload("Quick", "#{bid} success", jid: "on-#{bid}", oxide_batch: "#{bid}:on-#{bid}", oxide_callback: true)
      redis.call("HSET", "oxide:v1:batch:#{bid}", "created_at", "1700000000.5", "depth", bid == "child" ? 1 : 0, "linger", 86_400, "tags", "[]",
                 "callback_queue", "default", "expires_at", 1_702_678_401, "on:success", JSON.generate([["on-#{bid}", "default", callback, true]]))
      redis.call("ZADD", "oxide:v1:batches:open", 1_700_000_000.5, bid)
    end
    redis.call("HSET", "oxide:v1:batch:child", "parent", "parent", "total", 2, "members", 2)
    redis.call("HSET", "oxide:v1:batch:parent", "members", 1)
    redis.call("ZADD", "oxide:v1:batch:parent:steps", 0, "child")
    redis.call("SADD", "oxide:v1:batch:child:unrun", "a")
    redis.call("ZADD", "oxide:v1:batch:child:failed", 1, "b")
    %w[a b].each { push("Quick", _1, oxide_batch: "child:#{_1}", bid: "child") }
    start_worker("-c", 1)
    expect(await_events("done", 4).map { _1["id"] }).to eq ["a", "b", "child success", "parent success"]
  end

  it "finds the jobs in its history" do
    index = ->(*values) { values.map { Zlib.crc32(_1) }.sort.pack("N*") }
    lines = %(retried\t1000\t2000\th:1:a\t{"error_class":"IOError"}\t{"jid":"a","args":[7]}\nsucceeded\t2000\t5\t^\t{}\t{"jid":"a","args":[7]}\n)
    deflated = Zlib::Deflate.new(1, -Zlib::MAX_WBITS).deflate(lines, Zlib::FINISH)
    redis.call("MSET", "oxide:v1:history:v1:segment:2", index["7", "retried", "succeeded"] + deflated,
               "oxide:v1:history:v1:ids:2", index["a"], "oxide:v1:history:v1:ids:1", index["old"])
    { failed: "2 400 200 1 0 3 2", forgotten: "1 400 200 1 0 3 2" }.each { redis.call("RPUSH", "oxide:v1:history:v1:shelf:#{_1}", _2) }
    redis.call("HSET", "oxide:v1:history:v1:state", "room", 1 << 20)
    found = script("[Sidekiq::Oxide.search(arg: 7).first.attempts.map { [_1.outcome, _1.worker, _1.error_class] }, Sidekiq::Oxide.job('old').state]")
    expect(found).to eq [[%w[retried h:1:a IOError], ["succeeded", "h:1:a", nil]], "too_old"]
  end

  it "honours the keys in its payloads" do
    key = "oxide:v1:waiter:#{SecureRandom.uuid}"
    push("Quick", oxide_waiter: ["first", key])
    push("Quick", oxide_waiter: ["second", key], expires_in: 1, oxide_expires_at: 1_700_000_000.5)
    start_worker("-c", 1)
    eventually { redis.call("LRANGE", key, 0, -1) == %w[f:second s:first] }
  end
end
