# frozen_string_literal: true

require "json"

%w[child database_server ports].each { require_relative "../../spec/support/#{_1}" }

# Redmine's files, database and far ends. Its jobs change no row, so all the runs share them.
class RedmineSite
  ROOT = File.expand_path("../..", __dir__)
  HOME = File.join(ROOT, ".toolchain/redmine")
  APP = File.join(__dir__, "app.rb")
  JEMALLOC = File.join(HOME, "conda/lib/libjemalloc.so")
  MIXES = { webhook: { webhook: 1 }, mixed: { mail: 60, webhook: 35, search: 2, csv: 2, pdf: 1 }, export: { csv: 2, pdf: 1, search: 1 } }.freeze

  attr_reader :env

  def initialize(postgres)
    @dir = Dir.mktmpdir("oxide-redmine")
    @database = PostgresServer.new(postgres, "-N", "250")
    ports = Array.new(2) { Ports.take.to_s }
    @far_ends = Child.new(RbConfig.ruby, File.join(__dir__, "far_ends.rb"), *ports, log: File.join(@dir, "far-ends.log"))
    FileUtils.cp(File.join(__dir__, "Gemfile"), @dir)
    @env = { "REDMINE" => File.join(HOME, "app"), "RAILS_ENV" => "production", "RAILS_LOG_TO_STDOUT" => "1", "SECRET_KEY_BASE" => "0" * 64,
             "DATABASE_URL" => @database.create_database, "SMTP_PORT" => ports.first, "HOOK_PORT" => ports.last,
             "BUNDLE_GEMFILE" => File.join(@dir, "Gemfile"), "BUNDLE_LOCKFILE" => nil, "RUBY_DISABLE_WARMUP" => nil,
             "GEM_PATH" => [File.join(HOME, "debian/usr/share/rubygems-integration/all"), Gem.default_dir].join(":"),
             "RUBYLIB" => [File.join(ROOT, "lib"), File.join(HOME, "debian/usr/lib/ruby/vendor_ruby")].join(":") }
  end

  # The commands that make the site ready, to run in turn in its environment.
  def preparations
    [%w[-S bundle install --local], ["-r", APP, "-e", 'ActiveRecord::MigrationContext.new(Rails.root.join("db/migrate")).migrate'],
     [File.join(__dir__, "seed.rb"), payloads_file]].map { [RbConfig.ruby, *_1] }
  end

  # Payloads without end, the same ones each time: round after round of the mix, each shuffled.
  def backlog(mix)
    stored = JSON.load_file(payloads_file, symbolize_names: true).transform_values(&:cycle)
    round = MIXES.fetch(mix).flat_map { |kind, weight| [kind] * weight }
    random = Random.new(1)
    Enumerator.produce { round.shuffle(random:) }.lazy.flat_map(&:itself).map do |kind|
      JSON.generate(stored.fetch(kind).next.merge(queue: "default", jid: SecureRandom.hex(12)))
    end
  end

  def kill
    [@far_ends, @database].each(&:kill)
    FileUtils.rm_rf(@dir)
  end

  private

  def payloads_file = File.join(@dir, "payloads.json")
end
