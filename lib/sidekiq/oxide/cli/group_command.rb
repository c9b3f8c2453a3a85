# frozen_string_literal: true

require_relative "../failures"
require_relative "progress"

module Sidekiq
  module Oxide
    class CLI
      # What `retry` and `discard` share. A subclass has `act(selection)`, and its verb's `past_tense`.
      class GroupCommand < Command
        # What else became of the jobs.
        OTHERS = { cancelled: "Of those, a worker had and is told to stop",
                   paused: "Held until their class or queue is resumed",
                   underway: "Were on their way to run already",
                   dropped: "Stopped by client middleware, and so deleted",
                   gone: "Had succeeded or been removed meanwhile" }.freeze

        def self.inherited(command)
          super
          command.audited
          command.option "--class CLASS", "only jobs of this class"
          command.option "--error ERROR", "only jobs that failed with this error class"
          command.option "--set SET", "only jobs in this set: retry, dead or held"
          command.option "--all", "every failed job"
          command.option "--yes", "do not ask"
        end

        def run
          selection = Failures.select(**filter)
          return puts "No failed job matches; `sidekiq-oxide failures` lists the groups" if selection.empty?

          puts describe(selection)
          ask("#{verb.capitalize} #{jobs(selection.size)}?") unless options[:yes]
          report(with_progress(selection).tap { audit.count = _1.done + _1.paused })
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
          retries, dead, held = selection.counts.values_at(*Failures::SETS).map { Core::Readable.number(_1) }
          counts = ["#{retries} in the retry set", "#{dead} in the dead set", *("#{held} held" unless held == "0")]
          "Found #{jobs(selection.size)}: #{counts.join(", ")}"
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
          OTHERS.each { |name, text| puts "#{text}: #{jobs(result.to_h[name])}" if result.to_h[name].positive? }
          left = []
          left << "#{jobs(result.claimed)} that another process is about to push" if result.claimed.positive?
          left << "#{jobs(result.kept)} #{why_kept(result)}" if result.kept.positive?
          raise Error, "left in place: #{left.join(", and ")}" if left.any?
        end
      end
    end
  end
end
