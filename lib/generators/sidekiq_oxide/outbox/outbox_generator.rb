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

      def write_migration
        migration_template "migration.rb.erb", File.join(db_migrate_path, "create_sidekiq_oxide_outbox.rb")
      end
    end
  end
end
