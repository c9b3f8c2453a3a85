# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Pushes the due jobs that need Ruby: all of them where the app has client middleware, and else the odd ones.
    class Scheduler
      # These add to a job only at its first push.
      HARMLESS = %w[Sidekiq::CurrentAttributes::Save Sidekiq::CurrentAttributes::Load Sidekiq::Middleware::I18n::Client].freeze

      def initialize(config)
        @client = Sidekiq::Client.new(config:)
        @middleware = config.client_middleware.map(&:klass).reject { HARMLESS.include?(_1.name) } - [ClientMiddleware]
      end

      def settings
        defaults = Sidekiq.default_job_options.except(*JobUtil::TRANSIENT_ATTRIBUTES)
        { through_ruby: @middleware.any?, milliseconds: Compat.milliseconds?, defaults: }
      end

      def summary
        @middleware.any? ? "scheduler through Ruby (for #{@middleware.join(", ")})" : "scheduler in Rust"
      end

      def run_once(server)
        ClientMiddleware.pushing_due_jobs!
        worker = server.worker
        # Each push could take a timeout while Redis is away. What is left comes due again after a lease.
        worker.finish_due(worker.next_due.map { |entry| !worker.cut_off? && push(entry, server.dead_set) })
      end

      private

      # False leaves the entry in its set.
      def push(entry, dead_set)
        job, problem = read(entry)
        problem ? dead_set.bury_bad_payload(entry, queue_of(job), "it came due and #{problem}") : @client.push(job)
        true
      rescue StandardError, ScriptError, SystemStackError => e
        Report.error(e, context: "Error pushing a due job, which is tried again after a lease", job:)
        false
      end

      # Sidekiq's messages quote the whole job, so only the kind of fault is passed on.
      def read(entry)
        job = Sidekiq.load_json(entry)
        Sidekiq.dump_json(@client.normalize_item(job))
        [job, nil]
      rescue JSON::ParserError
        [nil, "is not JSON"]
      rescue StandardError => e
        [job, "cannot be pushed: #{e.message.b[/\A[^`\n]*/].strip.delete_suffix(":")}"]
      end

      def queue_of(job)
        queue = job["queue"] if job.is_a?(Hash)
        queue.is_a?(String) && queue.valid_encoding? && !queue.empty? ? queue : "default"
      end
    end
    private_constant :Scheduler
  end
end
