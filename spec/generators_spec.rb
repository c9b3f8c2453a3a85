# frozen_string_literal: true

RSpec.describe "rails g sidekiq_oxide:install" do
  it "writes an initializer with which a worker boots, also with every suggestion taken" do
    script('require "rails/generators"; Rails::Generators.invoke("sidekiq_oxide:install", [], destination_root: Dir.pwd) && nil')
    initializer = File.read(File.join(dir, "config/initializers/sidekiq_oxide.rb"))
    start_worker(setup: initializer, metrics_port: port)
    jid = push("Quick", 1)
    eventually { script("Sidekiq::Oxide.job(#{jid.inspect})&.state&.to_s", setup: initializer) == "succeeded" }

    suggestions = write("suggestions.rb", initializer.gsub("# oxide.", "oxide."))
    expect(command("check", "--strict", "-r", suggestions).wait).to be_success
  end
end
