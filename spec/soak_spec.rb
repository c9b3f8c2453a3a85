# frozen_string_literal: true

RSpec.describe "A short soak", :one_stack do
  it "loses no job with every feature on at once", :linux do
    soak = spawn_child(RbConfig.ruby, File.join(Sandbox::ROOT, "bench/run.rb"), "soak", "--minutes", "0.4")
    expect(soak.wait(300)).to be_success, soak.log
    pushed, run = soak.log.match(/(\d+) no-ops pushed and (\d+) run/).captures.map(&:to_i)
    expect([pushed, run]).to match [be > 100, be >= pushed]
    threads = soak.log.scan(/worker 1 .* (\d+) threads/).flatten.map(&:to_i)
    expect(threads.last).to be <= threads[threads.size / 2] + 2
  end
end
