# frozen_string_literal: true

# These run on the real gems where RUBYLIB or the bundle has them. Only Rails 8.1's continuations have a stand-in.
RSpec.describe "Stopping a job that keeps its own progress" do
  { "a continuation" => "active_job/continuable", "a job-iteration job" => "job-iteration" }.each do |kind, feature|
    it "has #{kind} go on from there after its max_runtime, and stop at its checkpoint when it is cancelled" do
      stand_in = feature == "job-iteration" ? needs_gem(feature) && "" : stand_in_folder(feature, "continuable_stand_in")
      setup = "#{stand_in}require 'active_support/all'\nrequire 'active_job'\nrequire #{feature.inspect}\n#{fixture("resumable_jobs")}"
      process = start_worker(setup:)
      id = script(<<~RUBY, setup:)
        %w[checkpoint interrupt never leave].each { LimitedStepping.perform_later(_1) }
        Stepping.perform_later("cancelled").provider_job_id
      RUBY
      rows = -> { events("row").group_by { _1["id"] }.transform_values { |all| all.map { _1["row"] } } }
      eventually { rows.call["cancelled"] == [0, 1] }
      script("Sidekiq::Oxide.cancel(#{id.inspect})")
      process.await("the job was cancelled, and has stopped")
      eventually(60) { ids.size == 2 && entries("dead").size == 2 }

      expect(rows.call).to eq("checkpoint" => [0, 1, 2], "interrupt" => [0, 1, 1, 2], "never" => [0, 1, 1], "leave" => [0, 1], "cancelled" => [0, 1])
      expect([ids("charge").sort, ids.sort]).to eq [%w[cancelled checkpoint interrupt leave never], %w[checkpoint interrupt]]
      expect(entries("dead").map { [_1.dig("args", 0, "arguments", 0), _1["error_class"]] }.sort)
        .to eq %w[leave never].product(["Sidekiq::Oxide::MaxRuntimeExceeded"])
      expect([queued, entries("schedule"), entries("retry")]).to all(be_empty)
    end
  end
end
