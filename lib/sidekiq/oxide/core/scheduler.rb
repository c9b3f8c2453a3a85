# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Takes the due jobs that need Ruby through Sidekiq's client: all of them where the app has client middleware, and
      # else the odd ones. The crate commits what the client would have written.
      class Scheduler
        # These add to a job only at its first push.
        HARMLESS = %w[Sidekiq::CurrentAttributes::Save Sidekiq::CurrentAttributes::Load
                      Sidekiq::Middleware::I18n::Client].freeze

        def initialize(config)
          @config = config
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

        def start(server)
          handoff = server.worker.scheduler
          Service.new(:scheduler) { push_batch(server, handoff) }
        end

        private

        def push_batch(server, handoff)
          burials = []
          pushed = []
          handoff.next_batch.each do |entry|
            # Middleware that uses Redis could take a timeout for each entry. What is left comes due again.
            break if server.quiet? || server.worker.cut_off?

            pushed << writes_for(entry, burials)
          end
          handoff.finish_batch(pushed)
          burials.each { |burial| burial.call_handlers(@config) } if burials.any? && handoff.await_commit
        end

        # Nil leaves the entry in its set.
        def writes_for(entry, burials)
          job = Sidekiq.load_json(entry)
          jid = (job["jid"] ||= SecureRandom.hex(12)) if job.is_a?(Hash)
          Push::Recording.record(@client.redis_pool, jid) { @client.push(job) }
        rescue Exception => e # rubocop:disable Lint/RescueException -- One entry must not delay the rest of its batch.
          if (problem = problem_with(entry))
            burials << Burial.new(entry, queue_of(job)).bad_payload("it came due and #{problem}")
            return burials.last.effects
          end

          Report.error(e, context: "Error pushing a due job, which is tried again after a lease", job:)
          nil
        end

        # Why the entry can never be pushed, if so. Sidekiq's messages quote the whole job, so only their start is kept.
        def problem_with(entry)
          Sidekiq.dump_json(@client.normalize_item(Sidekiq.load_json(entry)))
          nil
        rescue JSON::ParserError
          "is not JSON"
        rescue StandardError => e
          "cannot be pushed: #{e.message.b[/\A[^`\n]*/].strip.delete_suffix(":")}"
        end

        def queue_of(job)
          queue = job["queue"] if job.is_a?(Hash)
          queue.is_a?(String) && queue.valid_encoding? && !queue.empty? ? queue : "default"
        end
      end
    end
  end
end
