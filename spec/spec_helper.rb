# frozen_string_literal: true

require "sidekiq/version"

Dir[File.join(__dir__, "support/*.rb")].each { |file| require file }

RSpec.configure do |config|
  config.disable_monkey_patching!
  config.include Sandbox
  config.include Scraping
  config.define_derived_metadata { |metadata| metadata[:aggregate_failures] = true }
  config.filter_run_excluding(:linux) unless RUBY_PLATFORM.include?("linux")
  # CI has no time to run these slow specs twice, and others cover what differs between the versions.
  config.filter_run_excluding(:one_stack) if ENV["STACK"] == "oldest"
  config.after do |example|
    example.metadata[:extra_failure_lines] = logs
    # A thread that panics is restarted, so the example itself may well pass.
    expect(panics).to eq []
  ensure
    clean_up
  end
end
