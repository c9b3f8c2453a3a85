# frozen_string_literal: true

desc "Check that the Ruby core names no feature, that no parts form a circle, and that names follow paths"
task :layers do
  require_relative "ruby_layers"
  faults = RubyLayers.new("lib/sidekiq/oxide").faults
  abort faults.join("\n") if faults.any?
end
