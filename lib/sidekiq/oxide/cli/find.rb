# frozen_string_literal: true

require "time"

module Sidekiq
  module Oxide
    class CLI
      class Find < Command
        usage "find [TEXT]", "Find jobs in any state, by jid, class, tag, key or argument"
        option "--class CLASS", "only jobs of this class"
        option "--arg VALUE", "only jobs with this argument, or with NAME=VALUE"
        option "--key KEY", "only jobs with this key of a limit or a fair share"
        option "--tag TAG", "only jobs with this tag"
        option "--queue QUEUE", "only jobs of this queue"
        option "--state STATE", "only jobs in this state, such as pending, dead or succeeded"
        option "--limit COUNT", "list at most so many (default 50)"
        option "--json", "print JSON"
        option "--cancel", "cancel those that wait or run"
        option "--yes", "do not ask"

        CRITERIA = %i[class arg key tag queue state].freeze
        MISSING = { unknown: "no job matches", too_old: "that job has ended, and is too old for the history" }.freeze
        KEYS_NEED_THE_APP = "sidekiq-oxide: without -r, --key misses the jobs that have yet to wait for their key"
        ATTEMPT_HEADINGS = %w[ENDED OUTCOME TIME WORKER ERROR].freeze

        def run(*texts)
          @criteria = criteria(texts)
          return cancel if options[:cancel]

          jobs = FoundJobs.new(search).first(limit + 1)
          jobs = [by_id] if jobs.empty?
          warn "sidekiq-oxide: more jobs match; --limit lists more than #{limit}" if jobs.size > limit
          puts options[:json] ? json(jobs.first(limit)) : text(jobs.first(limit))
        end

        private

        def audited? = options.key?(:cancel)

        def as_typed(texts)
          "jobs with #{Finding::Criteria.without_secrets({ **options.slice(*CRITERIA), text: texts.first }.compact)}"
        end

        def criteria(texts)
          raise Error, "find takes one text; put it in quotes if it has spaces" if texts.size > 1

          given = { **options.slice(*CRITERIA), text: texts.first }.compact
          raise Error, "find needs a text, or one of #{CRITERIA.map { "--#{_1}" }.join(", ")}" if given.empty?

          warn KEYS_NEED_THE_APP if options[:key] && !options[:require]
          given
        end

        def search = Finding::Search.new(Finding::Criteria.typed(@criteria))

        def limit
          @limit ||= Integer(options.fetch(:limit, "50"), 10, exception: false)&.then { _1 if _1.positive? } or
            raise Error, "--limit must be a whole number from 1 on"
        end

        def by_id
          job = Oxide.job(@criteria[:text]) if @criteria.keys == [:text]
          return job if job&.found?

          hint = "; without the history setting, a job that has ended is not kept" unless History::RECORDS.current.kept?
          state = job&.state || :unknown
          raise Error, ["#{MISSING[state]}#{hint}", (Finding::Lookup.doubt if state == :unknown)].compact.join(". ")
        end

        def cancel
          raise Error, "--cancel takes every job that matches, so it cannot have a --limit" if options[:limit]

          audit.action = "cancel"
          count, created_until = search.count_cancellable
          return puts "No job that waits or runs matches" if count.zero?

          ask("Cancel #{Core::Readable.count(count, "job")}?") unless options[:yes]
          audit.count = search.cancel(created_until:) { audit.count = _1 }
          puts "Cancelled #{Core::Readable.count(audit.count, "job")}"
        end

        def json(jobs) = JSON.pretty_generate(for_json(jobs.map(&:to_h)))

        # One job with a value that JSON cannot write must not end the listing.
        def for_json(value)
          case value
          when Hash then value.to_h { |key, item| [for_json(key), for_json(item)] }
          when Array then value.map { for_json(_1) }
          when Time then value.getutc.iso8601(3)
          when String then value.scrub
          when Float then value.finite? ? value : value.to_s
          else value
          end
        end

        def text(jobs)
          return details(jobs.first) if jobs.one?

          table("Jobs", %w[JID CLASS STATE TIME QUEUE ARGUMENTS], jobs) do |job|
            [job.jid, job.class_name, job.state, time(job.at), job.queue, arguments_of(job, 80)]
          end
        end

        def details(job)
          facts = { "Job" => job.jid, "Class" => job.class_name, "Arguments" => arguments_of(job, 1000),
                    "Queue" => job.queue, "State" => job.state, "Why" => job.reason, "Time" => time(job.at),
                    "Worker" => job.worker, "Progress" => job.progress, "Batch" => job.bid, "Trace" => job.trace_id }
          lines = facts.compact.map { |name, value| "#{"#{name}:".ljust(11)}#{printable(value.to_s)}" }
          [*lines, table("Attempts", ATTEMPT_HEADINGS, job.attempts) { attempt_row(_1) }]
        end

        def arguments_of(job, longest) = Finding::Values.shown(job.args).inspect[0, longest]

        def attempt_row(attempt)
          [time(attempt.at), attempt.outcome, attempt.duration&.then { format("%.3fs", _1) }, attempt.worker,
           [attempt.error_class, attempt.error_message].compact.join(": ")]
        end

        def time(at) = at&.getutc&.iso8601
      end
    end
  end
end
