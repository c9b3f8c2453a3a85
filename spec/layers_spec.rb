# frozen_string_literal: true

# `rake layers` runs the check on lib/. This shows that it can fail.
RSpec.describe "The check of the Ruby layers", if: RUBY_VERSION >= "4.0" do
  def faults(files)
    require_relative "../rakelib/ruby_layers"
    files.each do |path, code|
      FileUtils.mkdir_p(File.dirname(File.join(dir, path)))
      write(path, "module Sidekiq; module Oxide; #{code}; end; end")
    end
    RubyLayers.new(dir).faults
  end

  it "accepts features that use the core and one another" do
    expect(faults("core/push.rb" => "module Core; class Push; Error; end; end", "errors.rb" => "class Error; end",
                  "batch.rb" => "class Batch < Core::Push; Unique::Lock; end", "unique/lock.rb" => "module Unique; class Lock; end; end")).to eq []
  end

  it "finds a feature in the core, by its constant, its file or its field" do
    core = "module Core; class Push\nBatch::KEY\nrequire_relative '../batch'\njob['unique_for']\nend; end"
    expect(faults("core/push.rb" => core, "batch.rb" => "class Batch; end"))
      .to contain_exactly("core/push.rb:2 names batch", "core/push.rb:3 names batch", "core/push.rb:4 names unique_for")
  end

  it "finds a circle, but takes no inner name for an outer one" do
    files = { "a.rb" => "class A; B; end", "b.rb" => "class B; Sidekiq::Oxide::A; end", "c.rb" => "class C; class D; end; D; end", "d.rb" => "class D; C; end" }
    expect(faults(files)).to eq ["A circle:\n  a -> b (a.rb:1)\n  b -> a (b.rb:1)"]
  end

  it "finds a constant that is not named after its path" do
    expect(faults("batch/store.rb" => "class BatchStore; end")).to eq ["batch/store.rb defines Sidekiq::Oxide::BatchStore, which belongs in another file"]
  end
end
