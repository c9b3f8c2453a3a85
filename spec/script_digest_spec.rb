# frozen_string_literal: true

RSpec.describe "The scripts that Ruby sends" do
  let(:setup) { fixture("unique_jobs") }

  it "travel whole only when Redis does not know them" do
    counts = script(<<~RUBY, setup:)
      whole = -> { Sidekiq.redis { _1.call("INFO", "commandstats") }[/cmdstat_eval:calls=(\\d+)/, 1].to_i }
      use = lambda do |id|
        before = whole.call
        jids = Array.new(2) { Unique.perform_async(id) }
        Sidekiq::Oxide::Batch.new.jobs { Quick.perform_async(id) }
        Sidekiq::Oxide.cancel(Quick.perform_async(0))
        [jids.map(&:nil?), whole.call > before]
      end
      [use.call(1), use.call(2), Sidekiq.redis { _1.call("SCRIPT", "FLUSH") } && use.call(3)]
    RUBY
    expect(counts).to eq [[[false, true], true], [[false, true], false], [[false, true], true]]
    expect(queued_ids).to eq [1, 1, 2, 2, 3, 3]
  end

  it "repeat no command that a plugin adds to the client's pipeline, and keep their place after it" do
    jids = script(<<~RUBY, setup:)
      Unique.perform_async(0)
      Sidekiq::Client.prepend(Module.new do
        def atomic_push(pipeline, jobs)
          pipeline.lpush("queue:default", Sidekiq.dump_json("args" => ["before"])) if jobs.first["args"] == [1]
          super
          pipeline.incr("pushes")
        end
      end)
      [1, 2, 2, 1].map { |id| Sidekiq.redis { _1.call("SCRIPT", "FLUSH") } && Unique.perform_async(id) }
    RUBY
    expect([jids, queued_ids, redis.call("GET", "pushes")]).to match [[String, String, nil, nil], [0, "before", 1, 2, "before"], "4"]
  end
end
