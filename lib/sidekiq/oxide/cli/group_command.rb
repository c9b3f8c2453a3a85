# frozen_string_literal: true

require_relative "../failures"
require_relative "progress"

module Sidekiq
  module Oxide
    class CLI
      # What `retry` and `discard` share. A subclass has `act(selection)`, and its verb's `past_tense`.
      class GroupCommand < Command
        def self.inherited(command)
          super
          command.audited
          command.option "--class CLASS", "only jobs of this class"
          command.option "--error ERROR", "only jobs that failed with this error class"
          command.option "--set SET", "only jobs in this set: retry or dead"
          command.option "--all", "every failed job"
          command.option "--yes", "do not ask"
        end

        def run
          selection = Failures.select(**filter)
          return puts "No failed job matches; `sidekiq-oxide failures` lists the groups" if selection.empty?

          puts describe(selection)
          confirm(selection) unless options[:yes]
          report(with_progress(selection).tap { audit.count = _1.done })
        end

        private

        def verb = self.class.verb

        def jobs(count) = Core::Readable.count(count, "job")

        def filter
          filter = { job_class: options[:class], error: options[:error], set: options[:set] }.compact
          raise Error, "#{verb} needs --class, --error or --set, or else --all" if filter.empty? && !options[:all]
          raise Error, "--all cannot go with --class, --error or --set" if filter.any? && options[:all]

          filter
        end

        def describe(selection)
          counts = selection.counts.map { |set, count| "#{Core::Readable.number(count)} in the #{set} set" }
          "Found #{jobs(selection.size)}: #{counts.join(", ")}"
        end

        # The question goes to standard error, so that it shows when the output is piped.
        def confirm(selection)
          $stdout.flush
          $stderr.print "#{verb.capitalize} #{jobs(selection.size)}? [y/N] "
          answer = $stdin.gets
          $stderr.puts unless answer && $stdin.tty?
          raise Error, "no answer, so nothing was changed; --yes goes on without asking" unless answer
          raise Error, "nothing was changed" unless answer.scrub.strip.match?(/\Ay(es)?\z/i)
        end

        def with_progress(selection)
          progress = Progress.new(selection.size)
          progress.showing { act(selection) { |count| progress.update(audit.count = count) } }
        rescue SignalException, RedisError
          warn "Stopped after at least #{progress}. No other job is lost; run the command again for the rest"
          raise
        end

        def why_kept(result)
          "that could not be #{verb == "retry" ? "pushed" : "deleted"}: #{printable(result.problem)}"
        end

        def report(result)
          puts "#{past_tense} #{jobs(result.done)}"
          puts "Stopped by client middleware, and so deleted: #{jobs(result.dropped)}" if result.dropped.positive?
          puts "Had left the set meanwhile: #{jobs(result.gone)}" if result.gone.positive?
          left = []
          left << "#{jobs(result.claimed)} that another process is about to push" if result.claimed.positive?
          left << "#{jobs(result.kept)} #{why_kept(result)}" if result.kept.positive?
          raise Error, "left in place: #{left.join(", and ")}" if left.any?
        end
      end
    end
  end
end
