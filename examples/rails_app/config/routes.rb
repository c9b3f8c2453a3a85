# frozen_string_literal: true

require "sidekiq/oxide/web"

Rails.application.routes.draw do
  mount Sidekiq::Web => "/sidekiq"
  mount Sidekiq::Oxide::MetricsApp => "/metrics"
end
