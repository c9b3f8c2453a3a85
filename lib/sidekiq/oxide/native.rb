# frozen_string_literal: true

# A precompiled gem has a library for each Ruby; a source install has one.
library = "#{RUBY_VERSION[/\d+\.\d+/]}/sidekiq_oxide.#{RbConfig::CONFIG["DLEXT"]}"
require File.exist?(File.join(__dir__, library)) ? File.join(__dir__, library) : "sidekiq/oxide/sidekiq_oxide"

Sidekiq::Oxide.private_constant :Native
