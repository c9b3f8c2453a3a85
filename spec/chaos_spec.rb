# frozen_string_literal: true

RSpec.describe "A short chaos run" do
  def chaos(*) = spawn_child(RbConfig.ruby, File.join(Sandbox::ROOT, "bench/run.rb"), "chaos", *).tap { expect(_1.wait(300)).to be_success }.log

  it "loses no job" do
    expect(chaos("--jobs", "8000", "--faults", "16")).to match(/^  lost +0$/)
  end

  it "loses none under GC stress and compaction" do
    expect(chaos("--jobs", "600", "--faults", "5", "--seed", "2", "--gc-stress")).to match(/^  lost +0$/)
  end
end
