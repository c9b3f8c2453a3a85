# frozen_string_literal: true

require "rails/generators"

module SidekiqOxide
  module Generators
    # `rails g sidekiq_oxide:install`
    class InstallGenerator < ::Rails::Generators::Base
      desc "Writes sidekiq-oxide's initializer"
      source_root File.expand_path("templates", __dir__)

      def write_initializer = copy_file("initializer.rb.erb", "config/initializers/sidekiq_oxide.rb")
    end
  end
end
