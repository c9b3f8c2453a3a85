# frozen_string_literal: true

RSpec.describe "Rails' generators" do
  it "write an initializer with which a worker boots, also with every suggestion taken" do
    script('require "rails/generators"; Rails::Generators.invoke("sidekiq_oxide:install", [], destination_root: Dir.pwd) && nil')
    initializer = File.read(File.join(dir, "config/initializers/sidekiq_oxide.rb"))
    start_worker(setup: initializer, metrics_port: port)
    jid = push("Quick", 1)
    eventually { script("Sidekiq::Oxide.job(#{jid.inspect})&.state&.to_s", setup: initializer) == "succeeded" }

    suggestions = write("suggestions.rb", initializer.gsub("# oxide.", "oxide."))
    expect(command("check", "--strict", "-r", suggestions).wait).to be_success
  end

  it "write the outbox's migration for the database that is named, and refuse an unknown one" do
    FileUtils.mkdir_p(File.join(dir, "config"))
    write("config/database.yml", <<~YAML)
      shop:
        primary: { adapter: sqlite3, database: ":memory:" }
        orders: { adapter: sqlite3, database: ":memory:", migrations_paths: db/orders }
    YAML
    generate = write("generate.rb", <<~RUBY)
      %w[logger rails active_record/railtie rails/generators].each { require _1 }
      class Shop < Rails::Application
        config.root = __dir__
        config.eager_load = false
        config.secret_key_base = "test"
      end
      Shop.initialize!
      Rails::Generators.invoke("sidekiq_oxide:outbox", ARGV, destination_root: __dir__)
    RUBY
    unknown, known = %w[nope orders].map { spawn_child(RbConfig.ruby, generate, "--database", _1, env: { "RAILS_ENV" => "shop" }) }
    expect([unknown, known].map { _1.wait.success? }).to eq [false, true]
    expect(unknown.log).to include 'no database "nope" to migrate in shop; it has primary, orders'
    expect(Dir.glob("db/**/*.rb", base: dir)).to match [%r{\Adb/orders/\d+_create_sidekiq_oxide_outbox}]
  end
end
