# frozen_string_literal: true

require "digest"
require "zlib"

RSpec.describe "reliable_push with a folder" do
  include ReliablePushing

  let(:three) { "[1, 2, 3].each { Quick.perform_async(_1) }" }

  def successor(code = "nil", **) = idle_client(code, keep: folder, **)

  def edit_file = File.binwrite(files.first, yield(File.binread(files.first)))

  it "has a worker run what a killed process left" do
    orphan(three)
    start_worker("-c", 1, reliable_push: folder)
    await_events("done", 3)
    eventually { files.empty? }
    expect(ids).to eq [1, 2, 3]
  end

  it "sends what was left before the next process's first push" do
    orphan("4.times { Quick.perform_async(_1, 'x' * 600_000) }")
    expect(files.size).to eq 2
    successor("Quick.perform_async(4)")
    await_queued(5)
    expect(queued_ids).to eq [*0..4]
  end

  it "sends more files than it has descriptors, and only then its own first push" do
    orphan("Quick.perform_async(0)")
    path = files.first
    (1..1100).each { FileUtils.cp(path, File.join(File.dirname(path), format("1700000000000-%016x-0000000001.jobs", _1))) }
    successor("Quick.perform_async(1)", setup: "Process.setrlimit(:NOFILE, 1024)")
    eventually { files.empty? }
    await_queued(1102)
    expect([queued_ids, events("error")]).to eq [([0] * 1101) + [1], []]
  end

  it "keeps the pushes of more short-lived processes than one has descriptors" do
    orphan("Process.setrlimit(:NOFILE, 64); 70.times { |id| Process.wait(fork { Quick.perform_async(id) && exit! }) }")
    successor(setup: "Process.setrlimit(:NOFILE, 64)")
    await_queued(70)
    expect(queued_ids.sort).to eq [*0...70]
  end

  it "tries a file again that it could not open for lack of descriptors" do
    orphan("20.times { Quick.perform_async(_1, 'x' * 1_100_000) }")
    redis.call("CLIENT", "PAUSE", 600_000, "WRITE")
    # It has listed the folder, and holds only the first files. Their descriptors are of no use once the limit is below them.
    heir = client(<<~RUBY, keep: folder, setup: "config.redis = { timeout: 60 }")
      await_gate("connected")
      limits = Process.getrlimit(:NOFILE)
      Process.setrlimit(:NOFILE, 3, limits.last)
      puts "starved"
      await_gate("fed")
      Process.setrlimit(:NOFILE, *limits)
      await_gate
    RUBY
    eventually { redis.info("clients")["blocked_clients"] == "1" }
    open_gate("connected")
    heir.await("starved")
    redis.call("CLIENT", "UNPAUSE")
    heir.await("cannot be read, and is tried again: Too many open files")
    open_gate("fed")
    await_queued(20)
    expect(queued_ids).to eq [*0...20]
  end

  it "gives a large push a file of its own, so that every file is within the bound" do
    orphan("Quick.perform_async(1); Quick.perform_async(2, 'x' * 2_000_000); Quick.perform_async(3)")
    expect(files.map { File.readlines(_1).size - 1 }).to eq [1, 1, 1]
  end

  it "has a process that never pushes send them, though it names its Redis after the setting" do
    orphan(three)
    setup = "Sidekiq::Oxide.configure { _1.reliable_push = Pathname('unsent') }; config.redis = { url: #{redis.url.inspect} }"
    idle_client("nil", keep: "", setup: "require 'pathname'; #{setup}", env: { "REDIS_URL" => start_redis.url })
    await_queued(3)
    expect(queued_ids).to eq [1, 2, 3]
  end

  { "its configuration" => "config.redis = { password: 'hunter2' }",
    "a pool" => "Sidekiq::Client.via(pool_for(ENV['REDIS_URL'], password: 'hunter2')) { Quick.set(queue: 'new').perform_async }" }.each do |source, code|
    it "logs in with a password that comes from #{source} after the jobs were found" do
      server = start_redis(config: "requirepass hunter2\n", login: { password: "hunter2" }).tap(&:kill)
      env = { "REDIS_URL" => server.url }
      successor(three, env:).kill
      server.start
      client("await_gate('loaded'); #{code}; await_gate", keep: folder, env:).await("refuses the unsent jobs")
      open_gate("loaded")
      await_queued(3, server)
    end
  end

  it "leaves a live process's files to it, and takes them once it is killed, though its child lives" do
    redis.kill
    owner = idle_client("#{three}; fork { await_gate }", keep: folder)
    others = [4, 5].map { successor("Quick.perform_async(#{_1}); unsent_jobs") }
    expect(ids("idle").drop(1)).to eq [1, 1]
    owner.signal("KILL").wait
    eventually { others.any? { _1.log.include?("Found 3 unsent jobs") } }
    redis.start
    eventually { files.empty? }
    expect([queued_ids.sort, queued_ids - [4, 5], others.sum { _1.log.scan("Found").size }]).to eq [[*1..5], [1, 2, 3], 1]
  end

  it "sends no job again that a killed process had sent" do
    orphan(three)
    path = files.first
    whole = File.binread(path)
    edit_file { _1.lines[..-2].join }
    successor.tap { _1.await("Sent 2 kept jobs") }.kill
    File.binwrite(path, whole)
    successor.await("Sent 3 kept jobs")
    expect(queued_ids).to eq [1, 2, 3]
  end

  it "keeps two servers' jobs apart, in private files without a password" do
    shard = start_redis(config: "requirepass hunter2\n", login: { password: "hunter2" }).tap(&:kill)
    via = "Sidekiq::Client.via(pool_for(#{shard.url.sub("//", "//:hunter2@").inspect}))"
    orphan("File.umask(0); Quick.perform_async(1); #{via} { Quick.perform_async(2) }")
    shard.start
    expect(files.map { |file| [file, File.dirname(file), folder].map { File.stat(_1).mode & 0o777 } }).to eq [[0o600, 0o700, 0o700]] * 2
    expect(files.map { _1 + File.read(_1) }.join).not_to include "hunter2"
    successor.await("Sent 1 kept jobs")
    expect([queued_ids, ids_on(shard)]).to eq [[1], []]
    successor("#{via} { Quick.perform_async(3) }")
    await_queued(2, shard)
    expect([queued_ids, ids_on(shard)]).to eq [[1], [2, 3]]
  end

  it "tells Sentinel groups apart by their sentinels, since their masters may share a name" do
    first, second, other = Array.new(3) { { host: "127.0.0.1", port: Ports.take } }
    [[first], [second, first], [other]].each do |sentinels|
      successor("Sidekiq::Client.via(pool_for('redis://jobs', sentinels: #{sentinels})) { Quick.perform_async }")
    end
    expect(files.map { File.dirname(_1) }.tally.values).to contain_exactly(2, 1)
  end

  it "sends from every subfolder of its Sentinel group, whichever sentinels their writers knew" do
    first, second = Array.new(2) { { host: "127.0.0.1", port: Ports.take } }
    group = ->(*sentinels) { "config.redis = { url: 'redis://jobs', sentinels: #{sentinels} }" }
    [first, second].each { successor("Quick.perform_async", setup: group.call(_1)).kill }
    expect(files.map { File.dirname(_1) }.uniq.size).to eq 2
    heir = successor(setup: group.call(first, second))
    eventually { heir.log.scan("Found 1 unsent jobs").size == 2 }
  end

  it "names old jobs for a Redis that it does not use, and sends them once they are moved" do
    orphan(three)
    old = File.dirname(files.first)
    File.utime(0, 0, old)
    moved = start_redis.tap(&:kill)
    successor("Quick.perform_async(0)", env: { "REDIS_URL" => moved.url }).await("the unsent jobs in #{old} are over an hour old")
    FileUtils.mv(Dir["#{old}/*"], (Dir["#{folder}/*"] - [old]).first)
    moved.start
    await_queued(4, moved)
    expect([ids_on(moved).sort, queued]).to eq [[0, 1, 2, 3], []]
  end

  it "sends the whole jobs before a torn write" do
    orphan(three)
    edit_file { _1[..-20] }
    expect(successor.tap { _1.await("Sent 2 kept jobs") }.log).to include "part of a push that never returned"
    expect([queued_ids, files]).to eq [[1, 2], []]
  end

  it "sends the jobs around a damaged line, and keeps the file" do
    orphan(three)
    edit_file { _1.sub("[2]", "[7]") }
    successor.await("Sent 2 kept jobs")
    expect([queued_ids, files, events("error")]).to match [[1, 3], [end_with(".damaged")], [include("message" => /1 damaged lines/)]]
  end

  it "leaves a file of another format version alone, and says so" do
    orphan(three)
    edit_file { _1.sub("jobs 1", "jobs 2") }
    before = File.binread(files.first)
    successor("Quick.perform_async(4)").await("this version does not know its format")
    expect([queued_ids, File.binread(files.first)]).to eq [[4], before]
  end

  it "raises when the disk takes no more, and never sends that push" do
    orphan(<<~RUBY)
      trap("XFSZ", "IGNORE")
      Process.setrlimit(:FSIZE, 20_000)
      [[[1]], [[2], [3, "x" * 30_000]], [[4, "x" * 30_000]], [[5]]].map { |args| attempt { Quick.perform_bulk(args) } }
    RUBY
    refused = /\ASidekiq::Oxide::RedisError: .*cannot write to its folder: File too large/
    expect(answer).to match ["accepted", refused, refused, "accepted"]
    successor.await("Sent 2 kept jobs")
    expect([queued_ids, files]).to eq [[1, 5], []]
  end

  it "stops boot if the folder cannot be made" do
    expect(failed_boot(reliable_push: "#{write("file", "")}/unsent")).to include "reliable_push cannot keep jobs in #{dir}/file/unsent"
  end

  it "writes format version 1" do
    orphan("[Quick.set(queue: 'mail').perform_async(1), Quick.set(unique_for: 60).perform_at(4_000_000_000.25, 2)]")
    header, *lines = File.readlines(files.first, chomp: true)
    sums, destinations, payloads = lines.map { _1.split("\t") }.transpose
    expect(files).to match [%r{/redis_127\.0\.0\.1_#{redis.port}@#{Digest::SHA256.hexdigest(redis.url)[0, 12]}/\d{13}-\h{16}-0000000001\.jobs\z}]
    expect([header, sums]).to eq ["sidekiq-oxide unsent jobs 1", lines.map { format("%08x", Zlib.crc32(_1[9..])) }]
    expect(destinations.map { JSON.parse(_1) }).to match [{ "queue" => "mail" }, { "at" => "4000000000.25", "lock" => [/\A\h{32}:#{answer.last}\z/, Integer] }]
    expect(payloads.map { JSON.parse(_1)["jid"] }).to eq answer
  end

  # What a release has stored must open in every later one. Add a case for each format version, and never edit one.
  it "opens format version 1" do
    lines = [%({"queue":"mail"}\t{"class":"Quick","args":[1],"jid":"a"}), %({"at":"4000000000.25"}\t{"class":"Quick","args":[2],"jid":"b"}),
             %({"lock":["0f:c",60000],"queue":"mail"}\t{"class":"Quick","args":[3],"jid":"c"})]
    subfolder = FileUtils.mkdir_p("#{folder}/redis_127.0.0.1_#{redis.port}@#{Digest::SHA256.hexdigest(redis.url)[0, 12]}").first
    File.write("#{subfolder}/1700000000000-0123456789abcdef-0000000001.jobs",
               "sidekiq-oxide unsent jobs 1\n#{lines.map { "#{format("%08x", Zlib.crc32(_1))}\t#{_1}\n" }.join}")
    successor.await("Sent 3 kept jobs")
    expect([queued_ids("mail"), redis.call("ZRANGE", "schedule", 0, -1, "WITHSCORES").flatten.last, redis.call("GET", "oxide:v1:unique:0f")])
      .to eq [[1, 3], 4_000_000_000.25, "c"]
    expect(redis.call("GET", "oxide:v1:sent:1700000000000-0123456789abcdef-0000000001")).to eq "3"
  end
end
