# frozen_string_literal: true

RSpec.describe "A short soak", :one_stack do
  it "loses no job with every feature on at once, and reports each process's memory", :linux do
    soak = spawn_child(RbConfig.ruby, File.join(Sandbox::ROOT, "bench/run.rb"), "soak", "--minutes", "0.2")
    expect(soak.wait(600)).to be_success, soak.log
    expect(soak.log[/(\d+) jobs accounted for, 0 lost/, 1].to_i).to be > 150
    expect(soak.log).to include(*["supervisor", "worker \\d", "client", "Redis"].map { /^  #{_1} .* MB/ })
  end
end
