# frozen_string_literal: true

require "sidekiq/oxide"
