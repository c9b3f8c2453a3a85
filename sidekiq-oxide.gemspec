# frozen_string_literal: true

require_relative "lib/sidekiq/oxide/version"

Gem::Specification.new do |spec|
  spec.name = "sidekiq-oxide"
  spec.version = Sidekiq::Oxide::VERSION
  spec.authors = ["The sidekiq-oxide maintainers"]
  spec.summary = "A Rust runtime for Sidekiq: reliable fetch, scheduling, metrics and tracing"
  spec.description = "Runs Sidekiq's fetch, scheduler and telemetry in Rust, so that no job is lost in a crash. " \
                     "Jobs, middleware and the sidekiq command stay as they are."
  spec.license = "MIT"
  spec.required_ruby_version = ">= 3.2"
  spec.metadata = { "cargo_crate_name" => "sidekiq_oxide", "rubygems_mfa_required" => "true" }

  spec.files = Dir[
    "{LICENSE,README.md,CHANGELOG.md,ARCHITECTURE.md,Cargo.toml,Cargo.lock}", "docs/*.{md,svg,png}",
    "examples/{alerts.yml,grafana.json}", "exe/*", "lib/**/*.{rb,erb,css,js,yml}",
    "sig/**/*.rbs", "src/**/*.{rs,lua,txt}", "ext/sidekiq_oxide/{extconf.rb,Cargo.toml,{,src/}*.rs}", base: __dir__
  ]
  spec.bindir = "exe"
  spec.executables = ["sidekiq-oxide"]
  spec.extensions = ["ext/sidekiq_oxide/extconf.rb"]

  spec.add_dependency "rb_sys", "~> 0.9.130"
  spec.add_dependency "sidekiq", ">= 7.3", "< 9"
end
