# frozen_string_literal: true

require "rails/generators"
require "rails/generators/active_record/migration"

# Rails finds a generator by its module's name.
module SidekiqOxide
  module Generators
    # `rails g sidekiq_oxide:outbox`
    class OutboxGenerator < ::Rails::Generators::Base
      include ::ActiveRecord::Generators::Migration

      desc "Writes the migration that makes the table of sidekiq-oxide's outbox"
      source_root File.expand_path("templates", __dir__)
      class_option :database, type: :string, aliases: %w[--db], desc: "The database, if it is not the primary one"

      # Rails' generators otherwise exit with 0 after an error.
      def self.exit_on_failure? = true

      # Rails would take an unknown name for the primary database.
      def check_database
        name = options[:database] or return
        names = ::ActiveRecord::Base.configurations.configs_for(env_name: ::Rails.env).map(&:name)
        return if names.include?(name)

        raise ::Rails::Generators::Error, "sidekiq-oxide: the app has no database #{name.inspect} to migrate in " \
                                          "#{::Rails.env}; it has #{names.join(", ")}"
      end

      def write_migration
        migration_template "migration.rb.erb", File.join(db_migrate_path, "create_sidekiq_oxide_outbox.rb")
      end
    end
  end
end
