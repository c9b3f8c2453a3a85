# frozen_string_literal: true

require "securerandom"

module Sidekiq
  module Oxide
    module Cron
      # What an entry enqueues: through its class where this process has it, and else by name.
      class Job
        # The name that both Rails' adapter and Sidekiq's answer to.
        ACTIVE_JOB_WRAPPER = "ActiveJob::QueueAdapters::SidekiqAdapter::JobWrapper"

        attr_reader :class_name

        def initialize(class_name, arguments_json, options, sees_classes:)
          @class_name = class_name
          @arguments_json = arguments_json
          @options = options
          @sees_classes = sees_classes
        end

        def check
          found = job_class
          return if found ? active_job?(found) || found.respond_to?(:perform_async) : @options["queue"]
          raise ConfigurationError, "#{class_name} is neither a Sidekiq::Job nor an Active Job" if found

          why = @sees_classes ? "there is no class #{class_name} here" : "the monitor cannot see the app's classes"
          raise ConfigurationError, "#{why}, so the entry needs a queue"
        end

        def push
          found = job_class
          return Sidekiq::Client.push(payload_by_name) unless found
          return push_active_job(found) if active_job?(found)

          found.set(@options.slice("queue", "retry")).perform_async(*arguments)
        end

        private

        # Looked up each time, since Rails may have reloaded it.
        def job_class
          Object.const_get(class_name) if @sees_classes
        rescue NameError => e
          unless class_name.split("::").include?(e.name.to_s)
            raise ConfigurationError, "#{class_name} cannot be loaded: #{e.message}"
          end
        end

        def active_job?(found) = found.respond_to?(:perform_later)

        def arguments
          JSON.parse(@arguments_json).tap { |list| list << Time.now.to_f if @options["date_as_argument"] }
        end

        # Active Job adds the app's own prefix.
        def push_active_job(found)
          job = found.new(*symbolized_arguments { |hash| hash.transform_keys(&:to_sym) })
          job.set(queue: @options["queue"]) if @options["queue"]
          job.queue_name = prefixed(@options["queue"] || job.queue_name) if @options["queue_name_prefix"]
          job.enqueue
          raise job.enqueue_error if job.enqueue_error
        end

        def payload_by_name
          payload = { "class" => class_name, "args" => arguments, **@options.slice("queue", "retry") }
          return payload unless @options["active_job"]

          queue = prefixed(@options["queue"])
          data = { "job_class" => class_name, "job_id" => SecureRandom.uuid, "queue_name" => queue,
                   "arguments" => symbolized_arguments { |hash| hash.merge("_aj_symbol_keys" => hash.keys) } }
          payload.merge("class" => ACTIVE_JOB_WRAPPER, "wrapped" => class_name, "queue" => queue, "args" => [data])
        end

        def prefixed(queue)
          parts = [@options["queue_name_prefix"], queue].reject { |part| part.to_s.empty? }
          parts.join(@options.fetch("queue_name_delimiter", "_"))
        end

        def symbolized_arguments
          arguments.map { |value| @options["symbolize_args"] && value.is_a?(Hash) ? yield(value) : value }
        end
      end
    end
  end
end
