# frozen_string_literal: true

require "securerandom"

require_relative "active_job_queue"
require_relative "arguments"
require_relative "context"

module Sidekiq
  module Oxide
    module Cron
      # What an entry enqueues: through its class where this process has it, and else by name.
      class Job
        # The name that both Rails' adapter and Sidekiq's answer to.
        ACTIVE_JOB_WRAPPER = "ActiveJob::QueueAdapters::SidekiqAdapter::JobWrapper"
        # These choose a client, and mean nothing in another process.
        LOCAL_OPTIONS = %w[pool client_class].freeze

        attr_reader :class_name

        def initialize(class_name, arguments_json, options, sees_classes:)
          @class_name = class_name
          @options = options
          @sees_classes = sees_classes
          @arguments = Arguments.new(arguments_json, options)
          @context = Context.new(options["context"])
          @queue = ActiveJobQueue.new(options)
        end

        def check
          found = job_class
          Encryption::CronEntry.check(found) if @options["encrypt"] && active_job?(found)
          @context.check_tenant(active_job: active_job?(found)) if found
          return if found ? active_job?(found) || found.respond_to?(:perform_async) : @options["queue"]
          raise ConfigurationError, "#{class_name} is neither a Sidekiq::Job nor an Active Job" if found

          why = @sees_classes ? "there is no class #{class_name} here" : "the monitor cannot see the app's classes"
          raise ConfigurationError, "#{why}, so the entry needs a queue"
        end

        def warnings(sidekiq_cron:)
          return [] unless @sees_classes

          found = job_class
          missing = "there is no class #{class_name} here, so it is pushed by name. Is it spelt right?" unless found
          active_job = found ? active_job?(found) : @options["active_job"]
          return [missing, (unused_warning if found), (queue_warning(found) if sidekiq_cron)].compact if active_job

          records = "only an Active Job can take a record, so #{Arguments::GLOBAL_ID} arrives as a hash"
          [missing, (records if @arguments.records?)].compact
        end

        # Nil where only the push will show it.
        def queue
          found = job_class
          @options["queue"] || (found.get_sidekiq_options["queue"].to_s if found.respond_to?(:perform_async))
        end

        # What a monitor needs to push the job as this process would. Nil without the class.
        def registration
          found = job_class or return
          options = found.respond_to?(:get_sidekiq_options) ? found.get_sidekiq_options.except(*LOCAL_OPTIONS) : {}
          return { "options" => options } unless active_job?(found)

          prefix = found.queue_name_prefix.to_s
          { "options" => options, "active_job" => true,
            "prefix" => (prefix unless prefix.empty?), "delimiter" => found.queue_name_delimiter }
        end

        # A monitor passes the class's `registration`, as a worker made it. Returns the job's id, or nil if the app
        # stopped it.
        def push(registered = nil, due: Time.now)
          @arguments.due = due
          found = job_class
          options = { **registered.to_h.fetch("options", {}), **overrides }
          Encryption::CronEntry.push(found, options, @arguments) { push_with(found, registered, _1) }
        end

        private

        def push_with(found, registered, options)
          return @context.in_place(found, active_job_payload(queue)) { push_active_job(found) } if active_job?(found)
          return found.set({ **@context.fields, **overrides, **options }).perform_async(*@arguments.plain) if found

          payload = registered ? registered_payload(registered) : payload_by_name
          Sidekiq::Client.push(@context.add_to(payload).merge(options))
        end

        # Looked up each time, since Rails may have reloaded it.
        def job_class
          Object.const_get(class_name) if @sees_classes
        rescue NameError => e
          unless class_name.split("::").include?(e.name.to_s)
            raise ConfigurationError, "#{class_name} cannot be loaded: #{e.message}"
          end
        end

        def active_job?(found) = found.respond_to?(:perform_later)

        def overrides = @options.slice(*Overrides::KEYS)

        def push_active_job(found)
          job = found.new(*@arguments.for_active_job)
          job.queue_name = @queue.for_job(job) if @options["queue"] || @options["queue_name_prefix"]
          enqueued = @context.attach(job).enqueue
          raise job.enqueue_error if job.enqueue_error && !Unique::EnqueueStatus.duplicate?(job)

          # Sidekiq's adapter reports success for a job that client middleware stopped, and leaves it without a jid.
          job.provider_job_id || (job.job_id if enqueued && job.class.queue_adapter_name != "sidekiq")
        end

        def payload_by_name
          return active_job_payload(@queue.by_name, overrides) if @options["active_job"]

          { "class" => class_name, "args" => @arguments.plain, **overrides }
        end

        def registered_payload(registered)
          options, active_job, prefix, delimiter = registered.values_at("options", "active_job", "prefix", "delimiter")
          options = @context.counted_in(options) if options["unique_for"] || overrides["unique_for"]
          return active_job_payload(@queue.for_registered(prefix, delimiter), options) if active_job

          options.merge("class" => class_name, "args" => @arguments.plain, **overrides)
        end

        def active_job_payload(queue, options = {})
          data = { "job_class" => class_name, "job_id" => SecureRandom.uuid, "queue_name" => queue,
                   "arguments" => @arguments.serialized }
          options.merge("class" => ACTIVE_JOB_WRAPPER, "wrapped" => class_name, "queue" => queue, "args" => [data])
        end

        def unused_warning
          unused = overrides.keys - %w[queue encrypt]
          "an Active Job takes only queue, so set #{unused.join(" and ")} in its class" if unused.any?
        end

        def queue_warning(found)
          ours, theirs = found ? queues_of(found) : [@queue.by_name, @queue.sidekiq_cron_by_name]
          "it goes to queue #{ours.inspect}, where sidekiq-cron would use #{theirs.inspect}" unless ours == theirs
        rescue StandardError => e
          # A class may work out its queue from its records, which are not looked up at boot.
          "its queue cannot be compared with sidekiq-cron's: #{e.message}" unless @arguments.records?
        end

        def queues_of(found)
          job = found.new(*@arguments.for_active_job(locate: false))
          [@queue.for_job(job), @queue.sidekiq_cron_for_job(job)]
        end
      end
    end
  end
end
