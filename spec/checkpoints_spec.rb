# frozen_string_literal: true

# These run on the real gems where RUBYLIB or the bundle has them. Only Rails 8.1's continuations have a stand-in.
RSpec.describe "A job that keeps its own progress, after a crash" do
  let(:env) { { "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => "1:#{"11" * 32}" } }

  def setup_for(feature)
    stand_in = feature == "job-iteration" ? needs_gem(feature) && "" : stand_in_folder(feature, "continuable_stand_in")
    "#{stand_in}require 'active_support/all'\nrequire 'active_job'\nrequire #{feature.inspect}\n#{fixture("checkpoint_jobs")}"
  end

  def rows = events("row").group_by { _1["id"] }.transform_values { |all| all.map { _1["row"] } }

  # Kills a worker in the middle of each job. Returns the working set's payloads and the iterable jobs' states then.
  def crash(setup, pushes)
    script("Thread.current[:tenant] = 'own'\n#{pushes.join("\n")}\nnil", setup:, env:)
    first = start_worker("-c", 10, setup:, env:, lease: 600)
    await_events("held", pushes.size)
    first.kill
    stored = redis.call("KEYS", "*").grep(/:working:|\Ait-/).flat_map { redis.call("HVALS", _1) }
    redis.call("ZADD", "oxide:v1:leases", "XX", 0, redis.call("ZRANGE", "oxide:v1:leases", 0, 0).first)
    open_gate
    start_worker("-c", 10, setup:, env:, lease: 3)
    stored
  end

  it "goes on from its last checkpoint, as a continuation and as an iterable job, and stores no encrypted job's cursor" do
    setup = setup_for("active_job/continuable")
    pushes = %w[Importing SecretImporting ImportingOnce Pausing ImportingInBatch].map { "#{_1}.perform_later(#{_1.inspect})" }
    stored = crash(setup, [*pushes, "RowByRow.perform_async('RowByRow')", "SecretRowByRow.perform_async('SecretRowByRow', 1)"])
    eventually { entries("dead").any? && events("done").size == 6 }
    expect(entries("dead")).to match [include("wrapped" => "ImportingOnce", "error_class" => "Sidekiq::Oxide::JobInterrupted")]
    script("Sidekiq::DeadSet.new.retry_all", setup:, env:)
    await_events("done", 7)

    resumed = %w[Importing SecretImporting ImportingOnce RowByRow SecretRowByRow].to_h { [_1, [0, 1, 2, 3, 3, 4]] }
    # The crash has undone that one's pushes.
    expect(rows).to eq resumed.merge("ImportingInBatch" => [0, 1, 2, 3, 0, 1, 2, 3, 4])
    expect(ids("charge").tally).to eq("Importing" => 1, "SecretImporting" => 1, "ImportingOnce" => 1, "Pausing" => 1, "ImportingInBatch" => 2)
    expect([ids("done").compact, ids("resumed_as")]).to eq [[7] * 5, ["own"] * 4]
    expect(stored.grep(/hush/).map { _1[/"wrapped":"(\w+)"/, 1] || _1 }).to contain_exactly("Importing", "ImportingOnce", '"hush-3"')
    expect(logs.grep(/hush.*Secret|Secret.*hush/)).to be_empty
  end

  it "does so as a job-iteration job" do
    stored = crash(setup_for("job-iteration"), %w[Importing SecretImporting].map { "#{_1}.perform_later(#{_1.inspect})" })
    await_events("done", 2)
    expect([rows.values, stored.grep(/hush/).size]).to eq [[[0, 1, 2, 3, 3, 4]] * 2, 1]
  end

  it "saves only some checkpoints of a cursor that outruns Redis, and fails for none that cannot be saved" do
    process = start_worker(setup: <<~RUBY)
      class Racing
        include Sidekiq::IterableJob
        def build_enumerator(count, cursor:) = Enumerator.new { |items| count.times { items.yield(_1, count == 2 ? Float::NAN : _1) } }
        def each_iteration(*) = nil
        def on_complete = note("done")
      end
    RUBY
    [2, 50_000].each { push("Racing", _1) }
    await_events("done", 2)
    expect(redis.command_counts["multi"]).to be_between(1000, 10_000)
    expect([process.log.scan("a checkpoint is not saved").size, entries("retry")]).to eq [1, []]
  end
end
