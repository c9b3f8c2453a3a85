# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        # The jobs in one process's working set. That is of use for a dead one, which cannot be asked.
        class ProcessPage < Page
          # `started_once` is for a job with `rerun: false` that had started.
          Job = Data.define(:class_name, :jid, :queue, :started_once)

          def call = fields.any? ? super : leave(back, "OxideHoldsNoJobs", process: identity)

          private

          def template = :process

          def current_tab = "oxide"

          def identity = request.required("identity")

          def key = "#{Native::Keys::WORKING_PREFIX}#{identity}"

          # A job's is "token:strikes:queue". Oldest first.
          def fields
            @fields ||= Sidekiq.redis { _1.call("HKEYS", key) }.select { _1.b.match?(/\A\d/) }.sort_by(&:to_i)
          end

          def jobs
            paged("jobs", fields.size) do |offset, count|
              some = fields[offset, count]
              some.zip(Sidekiq.redis { _1.call("HMGET", key, *some) }).select(&:last).map { job(*_1) }
            end
          end

          def job(field, payload)
            job = Core::Burial.parse(payload) || {}
            Job.new(Core::Payload.class_of(job), job["jid"], field.scrub.split(":", 3).last, job["oxide_started"])
          end
        end
      end
    end
  end
end
