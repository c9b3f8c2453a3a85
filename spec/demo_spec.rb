# frozen_string_literal: true

RSpec.describe "The demo", :one_stack do
  it "runs orders, completes a batch and a charge through kills, finds that job, shows a trace and metrics, serves the Web UI and cleans up" do
    demo = spawn_child(RbConfig.ruby, "-e", 'trap("INT", "DEFAULT"); load ARGV.shift', File.join(Sandbox::ROOT, "examples/demo.rb"), "--web")
    web_port = demo.await(%r{127.0.0.1:\d+/sidekiq/oxide}, 120)[/:(\d+)/, 1].to_i
    expect(demo.log).to match(/200 succeeded.*Recovered \d+ jobs?.*Order C was charged.*Books closed/m)
      .and match(/Order 1234 was charged.*find order-1234.*succeeded.*ChargeJob process.*publish.*ReceiptJob process.*recoveries_total/m)
    expect(get("/sidekiq/oxide", at: web_port).body).to include "daily_digest"
    has_script = File.exist?(File.join(Gem.loaded_specs["sidekiq"].full_gem_path, "web/assets/javascripts/application.js"))
    expect(demo.log.include?("application.js is missing")).to be !has_script

    expect(demo.signal("INT").wait).to be_success
    expect { get("/", at: web_port) }.to raise_error(Errno::ECONNREFUSED)
  ensure
    demo.stop if demo&.alive?
  end
end
