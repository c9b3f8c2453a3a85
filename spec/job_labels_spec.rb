# frozen_string_literal: true

RSpec.describe "A job's label" do
  # The job takes the arguments that Action Mailer's `deliver_later` gives its delivery job.
  let(:setup) { <<~RUBY }
    #{fixture("active_jobs")}
    class Delivery < ActiveJob::Base; def perform(*, **) = nil; end
    class Tally; def on_complete(*) = nil; end
    class Mailing < Quick
      def perform
        Delivery.perform_later("UserMailer", "welcome", "deliver_now", args: [1])
        mails = %w[welcome reset].map { Delivery.new("UserMailer", _1, "deliver_now!", args: [], params: { id: 1 }) }
        ActiveJob.perform_all_later(*mails, Delivery.new("UserMailer", "welcome", "by hand"), Delivery.new(1, nil, "deliver_now"))
        Sidekiq::Oxide::Batch.new.tap { _1.on(:complete, Tally) }.jobs { Quick.set(display_class: "Shown").perform_async }
      end
    end
  RUBY

  it "is the mailer's action for a mail, and the target for a batch's callback, in metrics and costs" do
    push("Mailing")
    worker = start_worker(setup:, metrics_port: port)
    counts = { "UserMailer#welcome" => 2, "UserMailer#reset" => 1, "Delivery" => 2, "Quick" => 1 }
    eventually { counts.merge("Tally#on_complete" => 1, "Mailing" => 1).all? { |label, count| job_metric("jobs_success_total", label) == count } }
    expect(counts.to_h { |label, _| [label, job_metric("jobs_enqueued_total", label)] }).to eq counts
    worker.signal("TERM").then { worker.wait }
    costs = script("Sidekiq::Oxide.const_get(:Telemetry)::ClassCosts.of_fleet")["classes"]
    expect(costs.to_h { _1.values_at("class", "runs") }).to include(counts)
  end
end
