# frozen_string_literal: true

require "sidekiq/version"

Dir[File.join(__dir__, "support/*.rb")].each { |file| require file }

RSpec.configure do |config|
  config.disable_monkey_patching!
  config.include Sandbox
  config.include Scraping
  config.define_derived_metadata { |metadata| metadata[:aggregate_failures] = true }
  config.after do |example|
    example.metadata[:extra_failure_lines] = logs
  ensure
    clean_up
  end
end
