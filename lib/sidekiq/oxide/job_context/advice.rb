# frozen_string_literal: true

module Sidekiq
  module Oxide
    class JobContext
      # Says, once for each field, where `context_fields` is needed or looks wrong. It never logs a field's value.
      class Advice
        # Jobs are meant to differ in these.
        TENANT = /tenant|apartment|account|organi[sz]ation|company|workspace|shard|\A(locale|timezone)\z/i
        REMEMBERED_PUSHES = 1000
        MOST_FIELDS = 50

        def initialize
          @pushes = {}
          @mentioned = Set.new
          @lock = Mutex.new
        end

        # `work` is equal for jobs that only their contexts could tell apart.
        def note(job, work, context)
          return if context.empty? || job["context_fields"]

          names = Core::Setup.configuration.context_fields
          names ? check_names(job, names, context) : compare(job, work, context.fields)
        end

        private

        def compare(job, work, fields)
          tenant, others = fields.partition { |name, _| TENANT.match?(name) }
          return if others.empty?

          values = others.first(MOST_FIELDS).to_h.transform_values(&:hash)
          earlier = remember([work, tenant.to_h].hash, values) or return
          mention(job, values.keys.reject { |name| earlier[name] == values[name] }) do |job_class, names|
            "two pushes of #{job_class} differ only in #{names}, so they are not equal and both run. If that is no " \
              "tenant but, say, a request id, name the fields that count in context_fields"
          end
        end

        # A misspelt name would make all tenants' jobs equal.
        def check_names(job, names, context)
          return if names.empty? || context.counted.except(*REGIONAL).any?

          mention(job, (context.fields.keys - REGIONAL).grep(TENANT)) do |job_class, left_out|
            "a #{job_class} has #{left_out} but none of context_fields (#{names.join(", ")}), so it is equal to " \
              "other tenants' jobs. Is that spelt right?"
          end
        end

        def remember(key, values)
          @lock.synchronize do
            earlier = @pushes.delete(key)
            @pushes.shift if @pushes.size >= REMEMBERED_PUSHES
            @pushes[key] = values
            earlier
          end
        end

        def mention(job, names)
          news = @lock.synchronize { names.select { |name| @mentioned.size < MOST_FIELDS && @mentioned.add?(name) } }
          Core::Report.warn(yield(Core::Payload.class_of(job), news.join(" and "))) if news.any?
        end
      end
    end
  end
end
