# frozen_string_literal: true

require_relative "../job_context"

module Sidekiq
  module Oxide
    module Finding
      # What a job can be found by: its ids, and the values in its arguments and its context.
      module Values
        RECORD = %r{\Agid://[^/]+/(([^/]+)/([^?]+))}

        class << self
          # An Active Job's own id comes first, since it stays the same through `retry_on`.
          def ids(job) = [Core::ActiveJobSupport.id(job), job["jid"]].grep(String)

          # A mail also goes by its mailer, and by the name that Sidekiq's pages and the costs give it.
          def classes(job)
            action = Core::Features.ask(:active_job_label, job)
            [Core::Payload.class_name(job), *action, *action&.partition("#")&.first]
          end

          # Pairs of the key that a value stands under, or nil, and the value as text. A record is there in each of its
          # forms, and a tenant of acts_as_tenant's as its model and id.
          def of(job)
            data = Core::ActiveJobSupport.data(job)
            context = context_of(job)
            tenant = context.values_at("acts_as_tenant.class", "acts_as_tenant.id").flatten.compact.map(&:to_s)
            [*within(data ? data["arguments"] : job["args"], nil),
             *context.flat_map { |name, values| within(values, name[/[^.]*\z/]) },
             *([tenant, tenant.join("/"), tenant.last].map { ["acts_as_tenant", _1] } if tenant.any?)]
          end

          # An argument without Active Job's notes on how to rebuild it.
          def shown(value)
            return value.map { shown(_1) } if value.is_a?(Array)
            return value unless value.is_a?(Hash)

            value["_aj_globalid"] || value.reject { |key, _| key.start_with?("_aj_") }.transform_values { shown(_1) }
          end

          private

          # One odd job must not end a search.
          def context_of(job)
            JobContext.new(job).fields
          rescue JSON::JSONError, EncodingError
            {}
          end

          def within(value, name)
            case value
            when Array then value.flat_map { within(_1, name) }
            when Hash then within_hash(value, name)
            when String then [value, *value.scrub.match(RECORD)&.values_at(1, 3)].map { [name, _1] }
            when Numeric then [[name, value.to_s]]
            else []
            end
          end

          # Active Job writes a record, a symbol or a time as a hash, and adds keys that say how to rebuild others.
          def within_hash(hash, name)
            return within(hash["_aj_globalid"] || hash["value"], name) if hash["_aj_globalid"] || hash["_aj_serialized"]

            hash.flat_map { |key, value| key.to_s.start_with?("_aj_") ? [] : within(value, key.to_s) }
          end
        end
      end
    end
  end
end
