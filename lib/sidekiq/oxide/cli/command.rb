# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      # One of the command's verbs. A subclass says how it is called, and its `run` takes the arguments.
      class Command
        class << self
          attr_reader :synopsis, :summary

          # The synopsis is the verb, and then its arguments if it has any.
          def usage(synopsis, summary)
            @synopsis = synopsis
            @summary = summary
          end

          # The switch is in OptionParser's form. Commands that share a switch must give it the same argument.
          def option(switch, meaning) = options[switch] = meaning

          def options = @options ||= {}

          def verb = synopsis.split.first

          def takes_option?(name) = options.keys.any? { |switch| switch.split.first == "--#{name}" }

          def takes_arguments? = synopsis != verb

          # Otherwise standard output is kept for the answer, and only the app's warnings are shown.
          def logs? = false

          # Whether the app's `configure_server` blocks must run, even if its Redis is known without them.
          def needs_server_settings? = false
        end

        def initialize(options)
          @options = options
        end

        private

        attr_reader :options

        def table(title, headings, items, &)
          return "#{title}: none" if items.empty?

          rows = [headings, *items.map(&)].map { |row| row.map { |cell| printable(cell.to_s) } }
          widths = rows.transpose.map { |column| column.map(&:size).max }
          lines = rows.map { |row| row.zip(widths).map { |cell, width| cell.ljust(width) }.join("  ").rstrip }
          [title, *lines].join("\n  ")
        end

        def printable(text) = Core::Readable.printable(text)
      end
    end
  end
end
