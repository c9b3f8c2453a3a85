# frozen_string_literal: true

RSpec.describe "An operator's retry" do
  include WebUI

  let(:stale) { { expires_in: 1, oxide_expires_at: 1_700_000_000 } }
  let(:setup) { "#{fixture("active_jobs")}Sidekiq.default_job_options = { expires_in: 600 }\n" }

  def bury(job, set = "dead") = redis.call("ZADD", set, Time.now.to_f + 3600, job) && JSON.parse(job)["jid"]

  def failed(job_class, id, **) = payload(job_class, id, error_class: "IOError", retry_count: 2, failed_at: stamp(Time.now - 3600), **)

  def cancel(*jids) = script("#{jids}.map { Sidekiq::Oxide.cancel(_1) }")

  it "runs a job that has expired, or whose cancel had found nothing, whichever way it is made" do
    start_worker("-c", 1, setup:)
    start_web
    ways = {
      "retry" => -> { script("Sidekiq::DeadSet.new.to_a.each(&:retry)", setup:) },
      "add_to_queue" => -> { script("Sidekiq::DeadSet.new.to_a.each(&:add_to_queue)") },
      "retry_all" => -> { script("Sidekiq::DeadSet.new.retry_all") },
      "command" => -> { command("retry", "--all", "--yes").wait },
      "our page" => -> { press(press(visit("oxide/failures"), "Retry Now: Quick, IOError"), "Retry Now") },
      "Sidekiq's page" => lambda {
        token = visit("morgue").at("input[name=authenticity_token]")&.[]("value")
        visit("morgue/all/retry", { "authenticity_token" => token }.compact)
      }
    }
    bury(failed("Quick", "with no cancellation on record", **stale), "retry")
    ways["command"].call
    expect(cancel(*ways.keys.map { _1.delete(" ") })).to all(be_nil)
    ways.each do |name, way|
      bury(failed("Quick", "#{name} expired", **stale))
      bury(failed("Quick", "#{name} cancelled", jid: name.delete(" ")))
      way.call
    end
    push("Quick", "last")
    eventually { ids.include?("last") }
    expect(ids).to match_array ["with no cancellation on record", *ways.keys.flat_map { ["#{_1} expired", "#{_1} cancelled"] }, "last"]
  end

  it "holds through an Active Job's retries, and gives way to a later cancel" do
    job_id = script("Flaky.perform_later(1).job_id", setup:)
    bury(redis.call("RPOP", "queue:default"))
    jid = bury(failed("Gated", "again"))
    cancel(job_id, jid)
    script("Sidekiq::DeadSet.new.retry_all")
    start_worker(setup:)
    eventually { ids == [2] && ids("start").include?("again") }
    # The second is for a worker that answers late.
    expect(cancel(jid)).to eq(["running"]).or eq ["fetched"]
  end
end
