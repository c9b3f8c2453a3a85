# frozen_string_literal: true

require "delegate"

require_relative "../job_context"
require_relative "../limits/key_scope"

module Sidekiq
  module Oxide
    module Cron
      # An entry's `context`: the fields that middleware or Active Job would add to a job that a tenant pushes.
      class Context
        ACCEPTED = "a hash of the fields that carry a tenant, such as { cattr: { tenant: acme } }, and no option"

        # Active Job has no way to set a field of Sidekiq's payload.
        class Adapter < SimpleDelegator
          def initialize(adapter, context)
            super(adapter)
            @context = context
          end

          def enqueue(job) = push(job)

          def enqueue_at(job, timestamp) = push(job, "at" => timestamp)

          private

          def push(job, more = {})
            payload = { "class" => __getobj__.class::JobWrapper, "wrapped" => job.class, "queue" => job.queue_name,
                        "args" => [job.serialize], **more }
            job.provider_job_id = Sidekiq::Client.push(@context.add_to(payload))
          end
        end

        def self.valid?(fields)
          fields.is_a?(Hash) &&
            JobContext::Bookkeeping.active_job_without(JobContext::Bookkeeping.payload_without(fields)) == fields
        end

        # A record is written as in `args`, and stored as Active Job would.
        def initialize(fields)
          @json = JSON.generate(fields || {}).gsub(%({"#{Arguments::GLOBAL_ID}":), '{"_aj_globalid":')
        end

        def fields = JSON.parse(@json)

        # acts_as_tenant has one field for an Active Job and another for any other job. It ignores the wrong one, and
        # the job then runs with no tenant, which by default shows it every tenant's rows.
        def check_tenant(active_job:)
          given = fields.slice("acts_as_tenant", "current_tenant")
          reads = active_job ? defined?(::ActsAsTenant::ActiveJobExtensions) : defined?(::ActsAsTenant::Sidekiq)
          return if given.empty? || !reads

          tenant = given[active_job ? "current_tenant" : "acts_as_tenant"]
          return if active_job ? tenant.is_a?(String) : tenant.is_a?(Hash) && tenant["class"] && tenant["id"]

          form = active_job ? 'current_tenant: "gid://app/Account/7"' : "acts_as_tenant: { class: Account, id: 7 }"
          raise ConfigurationError, "acts_as_tenant would find no tenant in its context; this job needs { #{form} }"
        end

        # Middleware reads the payload, and an Active Job's `deserialize` its data. An entry need not say which.
        def add_to(payload)
          data = Core::ActiveJobSupport.data(payload)
          payload.merge(fields, data ? { "args" => [data.merge(fields)] } : {})
        end

        # A monitor lacks the class, so it would take the class's own options for context.
        def counted_in(options)
          { "context_fields" => Core::Setup.configuration.context_fields || fields.keys, **options }
        end

        # An Active Job runs the app's code as it is enqueued, in `queue_as` and its callbacks, and that may ask for the
        # tenant. So the block sees the context, as a key block of this payload would.
        def in_place(job_class, payload)
          return yield if fields.empty?

          entries = Sidekiq.default_configuration.server_middleware.select { Limits::KeyScope.known?(_1) }
          Limits::KeyScope.new(job_class, add_to(payload), entries, live: false, borrowed: false).call { [yield] }.first
        end

        # Has this one Active Job carry the fields when it is enqueued.
        def attach(job)
          return job if fields.empty? || job.class.queue_adapter_name != "sidekiq"

          adapter = Adapter.new(job.class.queue_adapter, self)
          job.tap { _1.define_singleton_method(:queue_adapter) { adapter } }
        end
      end
    end
  end
end
