# frozen_string_literal: true

# Each example runs the code under one heading of docs/recipes.md, as it stands there.
RSpec.describe "The recipe for", :one_stack do
  let(:setup) do |example|
    section = Manual::Page.new("docs/recipes.md").text[/^## #{example.description}\n.*?(?=^## |\z)/mi]
    fixture("manual_rails") + section.scan(/^```ruby\n(.*?)^```$/m).join
  end

  specify "a payment" do
    crash = "Order.lease_connection.singleton_class.prepend(Module.new { def commit_db_transaction = super.tap { Process.kill('KILL', $$) && sleep } })"
    start_script("Order.transaction { Order.create!(cents: 1) && raise(ActiveRecord::Rollback) }; #{crash}; Order.create!(cents: 1999)", setup:).wait
    expect(queued).to be_empty

    start_worker(setup:)
    expect(await_events("charged").map { _1["id"] }).to eq [["order-1", 1999]]
  end

  specify "an import with progress and cancel" do
    start_worker("-c", 2, setup:)
    cancelled = script("RowImport.start([1, 2, *100..110])", setup:)
    await_events("importing", 4)
    eventually { script("RowImport.progress(#{cancelled.inspect})", setup:) == { "succeeded" => 2, "total" => 13 } }
    script("RowImport.cancel(#{cancelled.inspect}); RowImport.start([3, 4, 5])", setup:)

    expect([await_events("notified").map { _1["id"] }, ids("imported").sort]).to eq [[3], [1, 2, 3, 4, 5]]
  end

  specify "ordered webhooks" do
    { 1 => %w[created broken paid], 2 => %w[busy shipped] }.each { |endpoint, events| events.each { push("WebhookJob", endpoint, _1) } }
    start_worker(setup:)
    eventually { ids("delivered").include?([2, "shipped"]) && entries("retry").any? }
    eventually { make_due("retry") && ids("delivered").size == 5 }

    expect(ids("delivered").group_by(&:first).transform_values { _1.map(&:last) }).to eq(1 => %w[created broken paid], 2 => %w[busy shipped])
    expect(job_errors).to eq %w[Net::HTTPFatalError]
  end

  specify "re-indexing" do
    script("article = Article.create!; 50.times { article.update!(title: \"Draft \#{_1}\") }", setup:)
    expect(entries("schedule").size).to eq 1

    start_worker(setup:)
    expect(await_events("indexed").map { _1["id"] }).to eq ["Draft 49"]
  end

  specify "many slow API calls" do
    push_many("SummarizeJob", 1..60)
    start_worker("-c", 5, setup:)
    await_events("calling", RUBY_VERSION >= "3.3.1" ? 50 : 5, 90)
    expect(ids("calling").size).to be <= 50

    open_gate
    await_events("summarized", 60)
  end

  specify "a deploy with long jobs" do
    push("BackfillJob", [1, 2, 100, 3])
    old = start_worker(setup:)
    await_events("importing", 3)
    eventually { redis.call("SCARD", "processes") == 1 }
    expect(command("drain").wait).to be_success
    await_events("quiet")
    open_gate
    expect(old.wait).to be_success

    start_worker(setup:)
    expect(await_events("imported", 4).map { _1["id"] }).to eq [1, 2, 100, 3]
  end
end
