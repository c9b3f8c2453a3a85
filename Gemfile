# frozen_string_literal: true

source "https://rubygems.org"

gemspec path: __dir__

gem "sidekiq", ENV["SIDEKIQ_VERSION"] if ENV["SIDEKIQ_VERSION"]

gem "activejob"
gem "activerecord"
gem "csv"
gem "fiddle"
gem "rackup"
gem "railties"
gem "rake"
gem "rake-compiler"
gem "rspec"
gem "sentry-sidekiq"
gem "sqlite3"
gem "webrick"

# The checks, and the specs with a database server, run on the newest stack only.
if RUBY_VERSION >= "4.0"
  gem "mysql2", require: false
  gem "pg", require: false
  gem "rbs", require: false
  gem "rubocop", require: false
end

# With PLUGINS=1, the specs run on these in place of their stand-ins.
if ENV["PLUGINS"]
  gem "activejob-uniqueness"
  gem "acts_as_tenant"
  gem "hirefire-resource"
  gem "job-iteration"
  gem "judoscale-sidekiq"
  gem "opentelemetry-instrumentation-sidekiq"
  gem "opentelemetry-sdk"
  gem "sidekiq_alive"
  # Its last release does not allow Sidekiq 8.
  gem "sidekiq-batch", github: "breamware/sidekiq-batch"
  gem "sidekiq-cron"
  gem "sidekiq-limit_fetch"
  gem "sidekiq-scheduler"
  gem "sidekiq-status"
  gem "sidekiq-throttled"
  gem "sidekiq-unique-jobs", "~> 8.1"
end
