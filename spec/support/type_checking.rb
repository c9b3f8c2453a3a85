# frozen_string_literal: true

# Runs an example's Ruby processes under RBS's runtime checks, and fails it if one of them contradicts sig/.
#
#   TYPE_CHECK=1 bin/test spec/batch_spec.rb    checks any spec; one that gives bad input on purpose may fail
module TypeChecking
  HOOKS = File.expand_path("../fixtures/signatures/hooks.rb", __dir__)

  # The Gemfile has RBS on the newest stack only.
  def self.available? = RUBY_VERSION >= "4.0"

  def spawn_child(program, *, **) = program == RbConfig.ruby ? super(program, "-r", HOOKS, *, **) : super

  # The hooks make every process several times slower.
  def eventually(timeout = 30, &) = super(timeout * 4, &)

  def type_errors = recorded("type-errors").uniq { _1[/.*?(?= but |\z)/] }

  def checked_methods = recorded("checked-methods")

  # The record goes with the sandbox, so this is the last moment to read it.
  def clean_up
    errors = type_errors
    super
    raise "sig/ and the code disagree:\n#{errors.join("\n")}" if errors.any?
  end

  private

  def recorded(name) = File.join(dir, name).then { File.exist?(_1) ? File.readlines(_1, chomp: true, encoding: "UTF-8").uniq : [] }
end

RSpec.configure do |config|
  config.define_derived_metadata { |metadata| metadata[:type_check] = true } if ENV["TYPE_CHECK"]
  config.prepend TypeChecking, :type_check
  config.prepend_before(:example, :type_check) { skip "RBS is on the newest stack only" unless TypeChecking.available? }
end
