# frozen_string_literal: true

# Other gems' specs run on the real gem if it can be loaded: from the bundle, as with `PLUGINS=1`, or from RUBYLIB.
# Otherwise they run on its stand-in, and are skipped if it has none. Under `PLUGINS=1` a missing gem is a failure.
module RealGems
  ORDERS = %w[before after].freeze
  # What each file of spec/fixtures/plugins/ requires.
  FEATURES = { "active_job_uniqueness" => "activejob/uniqueness", "acts_as_tenant" => "acts_as_tenant", "job_iteration" => "job-iteration",
               "sidekiq_batch" => "sidekiq/batch", "sidekiq_status" => "sidekiq-status", "throttled" => "sidekiq/throttled",
               "unique_jobs" => "sidekiq-unique-jobs" }.freeze
  # No bundle with the plugins has Rails 8.1's continuations, as activejob-uniqueness needs an earlier Rails.
  CONTINUATIONS = "active_job/continuable"

  def real_gem?(feature)
    found = $LOAD_PATH.resolve_feature_path(feature) || Gem.find_files("#{feature}.rb").first
    raise "#{feature} is not installed" if !found && feature != CONTINUATIONS && ENV["PLUGINS"]

    !found.nil?
  end

  def needs_gem(feature) = real_gem?(feature) || skip("#{feature} is not installed")

  # A line of set-up that loads spec/fixtures/plugins/<name>.rb, or the stand-in of that name.
  def plugin(name) = fixture("#{real_gem?(FEATURES.fetch(name)) ? "plugins" : "stand_ins"}/#{name}")

  # A line of set-up that puts a folder of spec/fixtures on the load path, unless the real gem is there.
  def stand_in_folder(feature, folder)
    real_gem?(feature) ? "" : "$LOAD_PATH << #{File.join(Sandbox::ROOT, "spec/fixtures", folder).inspect}\n"
  end

  # For a process that is started with `oxide: false`.
  def in_order(order, setup) = ["#{setup}\n", "require 'sidekiq/oxide'\n"].rotate(ORDERS.index(order)).join
end

RSpec.configure { _1.include RealGems }
