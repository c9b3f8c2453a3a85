# frozen_string_literal: true

require "digest"

# Dragonfly fails a script that touches a key outside KEYS, unless its first line allows that. Redis's MONITOR shows
# where that would happen.
RSpec.describe "The keys that scripts touch" do
  let!(:monitor) { TCPSocket.new("127.0.0.1", redis.port).tap { _1.write("MONITOR\r\n") && _1.gets } }
  let(:allowed) { Set.new }

  after { monitor.close }

  # Each script's digest and a key that it touched without declaring it, since the last call.
  def undeclared
    redis.call("ECHO", "so far")
    script = declared = nil
    monitor.each_line.lazy.take_while { !_1.include?('"ECHO" "so far"') }.flat_map do |line|
      words = line.scan(/"((?:[^"\\]|\\.)*)"/).flatten
      next (keys_of(words) - declared).map { [script, _1] } if line.match?(/\A\S+ \[\d+ lua\]/)

      note_source(words[1..2])
      script, declared = call_in(*words) if words[0].match?(/\Aeval/i)
      []
    end.to_a.uniq
  end

  def call_in(command, script, key_count, *rest) = [command.casecmp?("eval") ? digest_of(script) : script, rest.first(key_count.to_i)]

  def note_source(words) = words.each { allowed << digest_of(_1) if _1.start_with?('--!df flags=allow-undeclared-keys\n') }

  def digest_of(escaped) = Digest::SHA1.hexdigest(%("#{escaped}").undump)

  def keys_of(words)
    redis.call("COMMAND", "GETKEYS", *words)
  rescue RedisClient::CommandError
    []
  end

  it "are declared for plain jobs, and allowed by the script's first line for features" do
    first = start_worker("-c", 2, "-t", 1, lease: 1)
    script("Quick.perform_async(1); Quick.perform_in(0.01, 2); Failing.perform_async; Failing.set(retry: 0).perform_async; Gated.perform_async(3)")
    eventually { ids.size == 2 && %w[retry dead].all? { entries(_1).any? } && ids("start").include?(3) }
    first.kill
    second = start_worker("-c", 2, "-t", 1, lease: 1)
    eventually { ids("start").count(3) == 2 }
    second.signal("TERM").wait
    # A recovery asks whether there is a history to write to.
    expect([queued_ids, undeclared]).to match [[3], [[satisfy { allowed.include?(_1) }, "oxide:v1:history:v1:filter"]]]

    open_gate
    limited = "class Limited < Quick; sidekiq_limit concurrency: 1; end"
    start_worker(setup: limited)
    script(<<~RUBY, setup: limited)
      batch = Sidekiq::Oxide::Batch.new
      batch.jobs { Limited.perform_async; Quick.set(unique_for: 60).perform_async; Quick.perform_in(3600) }
      Sidekiq::Oxide.cancel(Sidekiq::ScheduledSet.new.first.jid)
      batch.status.join
    RUBY
    scripts = undeclared.map(&:first)
    expect([scripts.any?, scripts - allowed.to_a]).to eq [true, []]
  end
end
