# frozen_string_literal: true

require "rails"
require "action_controller/railtie"
require "active_job/railtie"
require "sidekiq"

module Shop
  # A shop whose jobs leave their results in Redis.
  class Application < Rails::Application
    config.root = File.expand_path("..", __dir__)
    config.load_defaults 7.2
    config.eager_load = Rails.env.production?
    config.enable_reloading = false
    config.logger = ActiveSupport::Logger.new(nil)
    config.secret_key_base = ENV.fetch("SECRET_KEY_BASE") { SecureRandom.hex(64) }
    config.filter_parameters += %i[card_number]
    config.active_job.queue_adapter = :sidekiq
  end
end
