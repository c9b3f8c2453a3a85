# frozen_string_literal: true

# Debian's Redmine in production, with Sidekiq as its Active Job adapter and the gem where OXIDE is set.

require "#{ENV.fetch("REDMINE")}/config/application"
require "sidekiq/rails"
require "sidekiq/oxide" if ENV["OXIDE"]
require_relative "../../spec/fixtures/jobs"

Rails.application.config.active_job.queue_adapter = :sidekiq
Rails.application.initialize!
ActionMailer::Base.tap do |mailers|
  mailers.perform_deliveries = mailers.raise_delivery_errors = true
  mailers.smtp_settings = { address: "127.0.0.1", port: ENV.fetch("SMTP_PORT"), enable_starttls_auto: false }
end
require_relative "jobs"

ActiveSupport::Notifications.monotonic_subscribe("perform.active_job") do |_, began, ended, _, event|
  note("ran", event[:job].class.name, seconds: ended - began)
end

# An app with Rails 7.2's defaults does this once it has booted.
RubyVM::YJIT.enable
