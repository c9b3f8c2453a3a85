# frozen_string_literal: true

RSpec.describe "A batch under Sidekiq::Testing" do
  include Batches

  # One thread and one queue give production a single order to compare with.
  def in_production(code, last)
    worker("-c", 1)
    client(code)
    callbacks_until(last).tap { File.delete(File.join(dir, "events")) }
  end

  def in_tests(mode, code)
    client(<<~RUBY, setup: "require 'sidekiq/testing'; Sidekiq::Testing.#{mode}!", env: { "REDIS_URL" => "unix://#{dir}/no-redis" })
      begin; #{code}; rescue RuntimeError; end
      (Sidekiq::Job.drain_all rescue RuntimeError) until Sidekiq::Job.jobs.empty?
    RUBY
    callbacks.tap { File.delete(File.join(dir, "events")) }
  end

  {
    "plain jobs" => "fill_batch { 2.times { Quick.perform_async }; Quick.perform_bulk([[1], [2]]) }",
    "no jobs" => "fill_batch {}",
    "jobs that add jobs" => "fill_batch { Adding.perform_async(2) }",
    "a dead job" => "fill_batch { Failing.set(retry: false).perform_async; Quick.perform_async }",
    "Active Job's retries" => "fill_batch { Flaky.perform_later(1) }",
    "a discarded Active Job" => "fill_batch { Flaky.perform_later(1, 'KeyError') }",
    "a workflow" => "fill_batch { Batch.new.on(:success, 'Events#next_step', name: 'two').jobs { fill_batch('one') { Quick.perform_async } } }",
    "a child that deletes itself" => "fill_batch { Batch.new.on(:success, 'Events#tidy_up', name: 'two').jobs { Quick.perform_async } }",
    "a stream" => "new_batch.tap { _1.autoflush = 1 }.jobs { 3.times { Quick.perform_async } }",
    "a stream that raises" => "new_batch.tap { _1.autoflush = 1 }.jobs { Quick.perform_async; raise 'no' } rescue nil"
  }.each do |name, code|
    it "calls back in production's order, with no Redis, for #{name}" do
      tested = %w[fake inline].map { in_tests(_1, code) }
      expect(tested).to all eq in_production(code, "b finish")
    end
  end

  it "is as in Redis after each step of seeded random sequences" do
    sequences = start_script("(#{ENV.fetch("SEEDS", "1..40")}).filter_map { BatchSequence.difference(_1, 40) }", setup: fixture("batch_sequence"))
    differences = finish(sequences.tap { _1.wait(300) })
    expect(differences).to be_empty, -> { JSON.pretty_generate(differences.min_by(5) { _1["actions"].size }) }
  end

  it "runs the other callbacks when one raises" do
    code = "Batch.new.on(:complete, 'Events#fail_until_mended').on(:complete, Events, name: 'b').on(:finish, Events, name: 'b').jobs {}"
    expect(%w[fake inline].map { in_tests(_1, code) }).to all contain_exactly("b complete", "b finish")
  end

  it "holds its jobs until the block ends, and has a status" do
    expect(client(<<~RUBY, setup: "require 'sidekiq/testing'")).to eq [0, [[1], [1, 2]], true, [3, 3, false], [3, 0, true], "Immutable"]
      during, list = nil, []
      batch = fill_batch do
        2.times { Quick.perform_async(list << (_1 + 1)) }
        2.times { Unique.perform_async(1) }
        during = Sidekiq::Job.jobs.size
      end
      state = -> { batch.status.then { [_1.total, _1.pending, _1.join] } }
      File.write("gate", "")
      [during, Quick.jobs.map { _1["args"].first }, Quick.jobs.all? { _1["bid"] == batch.bid }, state.call, Sidekiq::Job.drain_all.then { state.call },
       (batch.jobs {} rescue $!.class.name.split("::").last)]
    RUBY
  end
end
