# frozen_string_literal: true

require "optparse"

require_relative "../oxide"
require_relative "cli/monitor"
require_relative "cli/release"
require_relative "cli/status"

module Sidekiq
  module Oxide
    # The `sidekiq-oxide` command.
    class CLI
      USAGE = <<~TEXT
        Usage: sidekiq-oxide COMMAND [options]

        Commands:
            status                           Show queues, limits, processes, dead processes' jobs and cron
            pause QUEUE...                   Have every worker stop taking from the queues
            resume QUEUE...                  Undo pause
            recover                          Return every dead process's jobs, and remove its keys
            release                          Return the jobs that wait for a limit or a turn to their queues
            monitor                          Serve metrics and run recovery and cron, without running jobs

        Redis is REDIS_URL, or what the file given to -r sets.

        Options:
      TEXT
      OPTIONS = { "status" => %i[json], "pause" => [], "resume" => [], "recover" => [], "release" => [],
                  "monitor" => %i[port bind cron-file move-due-jobs] }.freeze

      # Returns the exit status.
      def run(argv)
        command, *arguments = parser.parse(argv, into: @options = {})
        return say(parser.help) if @options[:help]
        return say("sidekiq-oxide #{VERSION}") if @options[:version]

        check(command, arguments)
        load_settings(quietly: command != "monitor")
        send(command, *arguments)
      rescue Errno::EPIPE, Interrupt
        1
      rescue StandardError, ScriptError => e
        warn "sidekiq-oxide: #{one_line(e)}"
        1
      end

      private

      def parser
        @parser ||= OptionParser.new(USAGE) do |options|
          options.on("-r", "--require PATH", "A Ruby file with the app's Sidekiq settings, or a Rails app's folder")
          options.on("--json", "status: print JSON")
          options.on("--port PORT", "monitor: where to serve metrics (default: metrics_port, or #{Monitor::PORT})")
          options.on("--bind ADDRESS", "monitor: the address to serve them on (default: metrics_bind)")
          options.on("--cron-file PATH", "monitor: run this schedule (default: cron_file)")
          options.on("--move-due-jobs", "monitor: also move scheduled jobs and retries, without client middleware")
          options.on("-V", "--version", "Print the version")
          options.on("-h", "--help", "Print this help")
        end
      end

      def check(command, arguments)
        unless OPTIONS.key?(command)
          raise Error, "#{command ? "unknown command #{command.inspect}" : "no command given"}; see --help"
        end

        misplaced = (@options.keys - [:require, *OPTIONS[command]]).first
        raise Error, "--#{misplaced} is not an option of #{command}" if misplaced

        takes_queues = %w[pause resume].include?(command)
        raise Error, "#{command} needs at least one queue" if takes_queues && arguments.empty?
        raise Error, "#{command} takes no arguments" if !takes_queues && arguments.any?
      end

      def load_settings(quietly:)
        config = Sidekiq.default_configuration
        load_app(File.expand_path(@options[:require]), config) if @options[:require]
        config.logger = Sidekiq::Logger.new($stderr, level: :warn) if quietly
      end

      # An app may name its Redis only in `configure_server` blocks, which `configure_embed` runs.
      def load_app(path, config)
        load File.directory?(path) ? File.join(path, "config/environment.rb") : path
        Sidekiq.configure_embed { nil } if config.instance_variable_get(:@redis_config).empty?
      end

      def status
        status = Instance.current.status.except("backlog")
        say(@options[:json] ? JSON.pretty_generate(status) : Status.new(status).to_s)
      end

      def pause(*queues)
        say(queues.map { |queue| "#{queue} #{Oxide.pause(queue) ? "is paused" : "was paused already"}" })
      end

      def resume(*queues)
        say(queues.map { |queue| "#{queue} #{Oxide.resume(queue) ? "is resumed" : "was not paused"}" })
      end

      def recover
        recovered = Instance.current.with_pool(&:recover)
        lines = recovered.map { |owner, jids| ["Recovered #{jids.size} jobs from #{owner}", *jids].join(" ") }
        alive = Instance.current.status["processes"].count { |process| process["alive"] }
        lines << "No process has a lapsed lease" if lines.empty?
        if alive.positive?
          lines << "Left alone: #{alive} with a current lease. One that has just died lapses within its lease"
        end
        say(lines)
      end

      def release
        Release.new.run { |line| say(line) }
        0
      end

      def monitor
        Monitor.new(@options).run
        0
      end

      def say(text)
        puts text
        0
      end

      # A malformed URL is quoted by its error, password and all.
      def one_line(error)
        message = error.message.lines.first.to_s.strip.delete_prefix("sidekiq-oxide: ").gsub(%r{//.*@}, "//REDACTED@")
        error.is_a?(RedisError) || error.is_a?(RedisClient::Error) ? "cannot use Redis: #{message}" : message
      end
    end
    private_constant :CLI
  end
end
