# frozen_string_literal: true

require "optparse"
require "uri"

require_relative "../oxide"
require_relative "cli/command"
require_relative "cli/audit_command"
require_relative "cli/cancel"
require_relative "cli/check"
require_relative "cli/cron_command"
require_relative "cli/discard"
require_relative "cli/doctor_command"
require_relative "cli/drain_command"
require_relative "cli/failures_command"
require_relative "cli/find"
require_relative "cli/jobs"
require_relative "cli/keys"
require_relative "cli/monitor"
require_relative "cli/pause"
require_relative "cli/recover"
require_relative "cli/release"
require_relative "cli/resume"
require_relative "cli/retry"
require_relative "cli/status"

module Sidekiq
  module Oxide
    # The `sidekiq-oxide` command. Each verb is a Command in cli/.
    class CLI
      # In the order of the help.
      COMMANDS = [
        Status,
        Jobs,
        Find,
        FailuresCommand,
        Retry,
        Discard,
        Pause,
        Resume,
        Cancel,
        DrainCommand,
        Keys,
        Recover,
        Release,
        CronCommand,
        AuditCommand,
        Check,
        DoctorCommand,
        Monitor
      ].freeze
      # OptionParser would keep the last of two, and the operator would believe that both had been acted on.
      GIVEN_ONCE = %i[class error set arg key tag queue state].freeze

      # Returns the exit status.
      def run(argv)
        verb, *arguments = parser.parse(argv, into: @options = {})
        return say(parser.help) if @options[:help]
        return say("sidekiq-oxide #{VERSION}") if @options[:version]

        command = find(verb, arguments)
        command.new(@options).call(arguments, load_settings(command))
        0
      rescue Errno::EPIPE, Interrupt
        1
      rescue StandardError, ScriptError => e
        warn "sidekiq-oxide: #{one_line(e)}"
        1
      end

      private

      def parser
        @parser ||= OptionParser.new(banner) do |options|
          options.on("-r", "--require PATH", "A Ruby file with the app's Sidekiq settings, or a Rails app's folder")
          COMMANDS.flat_map { _1.options.keys }.uniq.each do |switch|
            options.on(switch, *meanings(switch)) { |value| value.tap { refuse_repeat(switch) } }
          end
          options.on("-V", "--version", "Print the version")
          options.on("-h", "--help", "Print this help")
        end
      end

      def banner
        <<~TEXT
          Usage: sidekiq-oxide COMMAND [options]

          Commands:
          #{COMMANDS.map { |command| "    #{command.synopsis.ljust(32)} #{command.summary}" }.join("\n")}

          Redis is REDIS_URL, or what the file given to -r sets.

          Options:
        TEXT
      end

      def meanings(switch)
        commands = COMMANDS.group_by { |command| command.options[switch] }.except(nil)
        commands.map { |meaning, sharing| "#{sharing.map(&:verb).join(", ")}: #{meaning}" }
      end

      def refuse_repeat(switch)
        name = switch[/\w\S*/].to_sym
        raise Error, "--#{name} can be given only once" if GIVEN_ONCE.include?(name) && @options.key?(name)
      end

      def find(verb, arguments)
        command = COMMANDS.find { _1.verb == verb }
        raise Error, "#{verb ? "unknown command #{verb.inspect}" : "no command given"}; see --help" unless command

        misplaced = (@options.keys - [:require]).find { |name| !command.takes_option?(name) }
        raise Error, "--#{misplaced} is not an option of #{verb}" if misplaced
        raise Error, "#{verb} takes no arguments" if arguments.any? && !command.takes_arguments?

        command
      end

      # Returns the app's own logger.
      def load_settings(command)
        config = Sidekiq.default_configuration
        load_app(File.expand_path(@options[:require]), config, command) if @options[:require]
        config.logger.tap { config.logger = Sidekiq::Logger.new($stderr, level: :warn) unless command.logs? }
      end

      # An app may name its Redis only in `configure_server` blocks, which `configure_embed` runs.
      def load_app(path, config, command)
        # `configure_embed` lowers the concurrency before it runs the blocks, and `doctor` must see the app's own.
        Sidekiq.configure_server { _1.concurrency = _1[:concurrency] }
        answer = $stdout.dup unless command.logs?
        # The app's loggers keep this object, so it stays on standard error, and the answer gets the copy.
        $stdout.reopen($stderr) if answer
        load File.directory?(path) ? File.join(path, "config/environment.rb") : path
        needs_blocks = command.needs_server_settings? || config.instance_variable_get(:@redis_config).empty?
        Sidekiq.configure_embed { nil } if needs_blocks
        $stdout = answer if answer
      end

      def say(text)
        puts text
        0
      end

      def one_line(error)
        return "a URL is not valid, such as REDIS_URL; it is not shown, as it may have a password" if bad_url?(error)

        message = error.message.lines.first.to_s.strip.delete_prefix("sidekiq-oxide: ").gsub(%r{//.*@}, "//REDACTED@")
        error.is_a?(RedisError) || error.is_a?(RedisClient::Error) ? "cannot use Redis: #{message}" : message
      end

      # Such an error quotes the URL or a part of it, and in a malformed one the password can be anywhere.
      def bad_url?(error) = error.is_a?(URI::Error) || Array(error.backtrace).any?(%r{redis_client/url_config})
    end
    private_constant :CLI
  end
end
