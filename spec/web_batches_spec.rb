# frozen_string_literal: true

RSpec.describe "Batches in the Web UI" do
  include WebUI

  before { start_web }

  it "shows a batch's progress, children and failed jobs, and Sidekiq's page for a job leads back to it" do
    bid, child = script("troubled_batch('<b>March</b>')", setup: fixture("web_jobs"))
    worker = start_worker(setup: fixture("web_jobs"))
    eventually { ids.any? && redis.call("ZCARD", "oxide:v1:batch:#{bid}:failed") == 2 }
    worker.stop

    list = press(visit("oxide/batches"), "With a dead job (1)")
    expect(rows(list, "batches")).to match [include("Batch" => start_with("#{bid} <b>March</b>"), "Status" => "Has a dead job",
                                                    "Progress" => "1 of 4 jobs succeeded", "Failures" => "2", "Children" => "1")]
    page = press(list, bid)
    expect(rows(page, "failed").map { _1.values_at("Status", "Error") }).to eq %w[Dead Retrying].product(["ArgumentError <b>March</b>"])
    expect(rows(page, "children")).to match [include("Batch" => child, "Status" => "In progress")]
    expect(press(press(page, child), bid).at("#oxide-batch h1").text).to eq "Batch #{bid}"
    %w[retry dead].each do |set|
      link = press(page, entries(set).first["jid"]).at("a[href*='batches/']")
      expect(visit(link["href"]).at("#oxide-batch h1").text).to eq "Batch #{bid}"
    end

    redis.call("DEL", "retry")
    expect(rows(visit("oxide/batches/#{bid}"), "failed").last["Error"]).to start_with "Not found among the retries."
  end

  it "shows a failing callback and a child's failing Active Job at every level, and in the lists" do
    setup = <<~RUBY
      #{fixture("active_jobs")}
      class Closing; def on_finish(*) = raise(KeyError, "no ledger"); end
      class Syncing < ActiveJob::Base; retry_on IOError, wait: 600; def perform = raise(IOError, "no route"); end
      Sidekiq::Oxide::Batch::Callback.sidekiq_retry_in { 600 }
    RUBY
    closed, parent, child = script(<<~RUBY, setup:)
      batch = ->(&block) { Sidekiq::Oxide::Batch.new.tap { _1.jobs(&block) } }
      child = nil
      [batch.call {}.on(:finish, Closing), batch.call { child = batch.call { Syncing.perform_later } }, child].map(&:bid)
    RUBY
    start_worker(setup:)
    page = await_rows("oxide/batches/#{closed}", "callbacks", &:any?)
    expect(rows(page, "callbacks")).to match [include("Status" => "Retrying", "Error" => "KeyError no ledger")]
    expect(rows(press(visit("oxide/batches"), "With a failing callback (1)"), "batches"))
      .to match [include("Batch" => closed, "Status" => "A callback is retrying")]
    script("Sidekiq::RetrySet.new.each(&:kill)")
    expect(rows(visit("oxide/batches?only=callbacks"), "batches")).to match [include("Status" => "A callback is dead")]

    page = await_rows("oxide/batches/#{child}", "failed", &:any?)
    expect(rows(page, "failed")).to match [include("Job" => end_with("Syncing"), "Error" => "IOError no route")]
    expect(visit(page.at("#oxide-failed tbody a")["href"]).text).to include "Syncing"
    trouble = { "Status" => "Retrying", "Progress" => "0 of 1 job succeeded", "Failures" => "1" }
    expect(rows(visit("oxide/batches"), "batches")).to match [include(trouble)] * 2
    expect(visit("oxide/batches/#{parent}").at("#oxide-failed").text).to include "1 job has failed in its children."
  end

  it "finds a batch by its id, description or tag, also once it has succeeded" do
    open, done = script(<<~RUBY)
      Sidekiq::Oxide::Batch.new.jobs { Quick.perform_async }
      [Sidekiq::Oxide::Batch.new.tap { _1.description = "March invoices"; _1.jobs { Quick.perform_async } },
       Sidekiq::Oxide::Batch.new.tap { _1.tags = %w[invoice-7]; _1.jobs {} }].map(&:bid)
    RUBY
    find = ->(filter) { press(visit("oxide/batches"), "Find by id, description or tag", filter:) }
    expect(find[" #{open} "].at("#oxide-batch h1").text).to eq "Batch #{open}"
    expect(rows(find["INVOICE"], "batches").map { _1["Batch"] }).to eq ["#{open} March invoices", "#{done} invoice-7"]
    expect(rows(find["#{open}:unrun"], "batches")).to eq []
    expect(messages(visit("batches/expired"))).to match [start_with("There is no batch expired.")]
  end

  it "settles and cancels a batch after a question, and records both" do
    bid = script("Sidekiq::Oxide::Batch.new.tap { |batch| batch.jobs { 3.times { Quick.perform_async } } }.bid")
    redis.call("RPOP", "queue:default")
    confirm = ->(button) { press(press(visit("oxide/batches/#{bid}"), button), button) }

    expect(visit("oxide/batches/#{bid}").at("#oxide-batch").text).to include("Overdue").and(satisfy { !_1.include?("Expires") })
    expect(messages(confirm["Settle as succeeded"])).to eq ["Settled 1 missing job."]
    expect(messages(confirm["Settle as dead"])).to match [start_with("No job is missing.")]
    page = confirm["Cancel batch"]
    expect([messages(page), queued]).to eq [["Batch #{bid} is cancelled."], []]
    expect(page.at("#oxide-batch").text).to include("Cancelled", "1 of 3 jobs succeeded").and(satisfy { !_1.include?("Cancel batch") })
    expect(visit("oxide/audit").text).to include("batch #{bid} as succeeded", "cancel")
  end

  it "reads only the batches that it shows" do
    bids = script("Array.new(60) { |n| Sidekiq::Oxide::Batch.new.tap { _1.jobs { Quick.perform_async(n) } }.bid }")
    before = redis.command_counts.fetch("multi", 0)
    first = visit("oxide/batches")
    expect(redis.command_counts["multi"] - before).to be <= 25
    pages = [first, press(first, "Next"), press(first, "Last")]
    expect(pages.flat_map { rows(_1, "batches") }.map { _1["Batch"] }).to match_array bids
  end
end
