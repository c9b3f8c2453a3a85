# frozen_string_literal: true

require "etc"
require "socket"

require_relative "../audit"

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

          # For a verb that changes something. Its code adds to `audit.count`, and may set the action and the subject.
          def audited = @audited = true

          def audited? = @audited || false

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

        def call(arguments, app_logger)
          return run(*arguments) unless audited?

          @audit = Audit::Entry.new(who: user, via: "command", from: Socket.gethostname, action: self.class.verb,
                                    subject: as_typed(arguments))
          Audit.record(audit, audit_logger(app_logger)) { run(*arguments) }
        end

        private

        attr_reader :options, :audit

        def audited? = self.class.audited?

        # Raises unless the answer is yes. The question goes to standard error, so that it shows when output is piped.
        def ask(question)
          $stdout.flush
          $stderr.print "#{question} [y/N] "
          answer = $stdin.gets
          $stderr.puts unless answer && $stdin.tty?
          raise Error, "no answer, so nothing was changed; --yes goes on without asking" unless answer
          raise Error, "nothing was changed" unless answer.scrub.strip.match?(/\Ay(es)?\z/i)
        end

        def user = ENV.values_at("SUDO_USER", "USER").compact.first || user_by_id

        # A container's user often has no name.
        def user_by_id
          Etc.getpwuid.name
        rescue ArgumentError
          "uid #{Process.uid}"
        end

        def as_typed(arguments)
          switches = options.except(:require, :yes).map { |name, value| ["--#{name}", *(value unless value == true)] }
          [*arguments, *switches.flatten].map(&:b).join(" ")
        end

        # Standard output is kept for the answer.
        def audit_logger(logger)
          loggers = logger.respond_to?(:broadcasts) ? logger.broadcasts : [logger]
          devices = loggers.filter_map { _1.instance_variable_get(:@logdev) }.select { _1.respond_to?(:dev) }
          devices.any? { _1.dev == $stdout } ? Sidekiq::Logger.new($stderr) : logger
        end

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
