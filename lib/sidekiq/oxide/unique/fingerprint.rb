# frozen_string_literal: true

require "digest"

require_relative "../job_context"
require_relative "../job_context/advice"

module Sidekiq
  module Oxide
    module Unique
      # The digest that equal jobs share.
      module Fingerprint
        KEY_LISTS = %w[_aj_symbol_keys _aj_ruby2_keywords].freeze
        ADVICE = JobContext::Advice.new

        class << self
          # A job with no context has the digest of its work alone, as it does in locks that are stored already.
          def of(job)
            job_class = Core::JobOptions.class_named(Core::Payload.class_of(job))
            text = Encryption.sealing(job) { JSON.generate(sorted(work(job_class, job))) }
            text << context_text(job_class, job, text)
            (Encryption.keyed_digest(job, text) || ::Digest::SHA256.hexdigest(text))[0, 32]
          end

          private

          def work(job_class, job)
            return own_work(job_class, job) if job_class.respond_to?(:sidekiq_unique_context)

            arguments = Core::ActiveJobSupport.data(job)&.[]("arguments") || job["args"]
            [Core::Payload.class_name(job), job["queue"], arguments]
          end

          def context_text(job_class, job, work_text)
            context = JobContext.new(job)
            counted = context.counted
            return "" if counted.any? && picks_own_fields?(job_class, context, work_text)

            ADVICE.note(job, work_text, context)
            counted.empty? ? "" : "\n#{JSON.generate(sorted(counted))}"
          end

          # Most classes with `sidekiq_unique_context` only leave out an argument, and must not lose their tenant by
          # that. One whose result depends on the job's context has chosen the fields that count.
          def picks_own_fields?(job_class, context, work_text)
            job_class.respond_to?(:sidekiq_unique_context) &&
              JSON.generate(sorted(own_work(job_class, context.bare_job))) != work_text
          rescue StandardError
            true
          end

          # Nil would make all such jobs equal, and most objects' text shows their address, which would make none so.
          def own_work(job_class, job)
            work = job_class.sidekiq_unique_context(job)
            return work if !work.nil? && comparable?(work)

            raise ArgumentError, "sidekiq_unique_context of #{job_class} returned #{work.inspect[0, 200]}; it " \
                                 "must be text, a number, a record or a list or hash of those"
          end

          def comparable?(value)
            case value
            when Array, Hash then value.all? { |item| comparable?(item) }
            when Numeric then value.finite?
            when String, Symbol, Module, true, false, nil then true
            else value.respond_to?(:to_global_id)
            end
          end

          # Equal hashes may have their keys in another order, and so may Active Job's lists of a hash's symbol keys.
          def sorted(value)
            case value
            when String, Integer then value
            when Array then value.map { sorted(_1) }
            when Hash
              pairs = value.map { |key, item| [key.to_s, KEY_LISTS.include?(key) ? item.sort : sorted(item)] }
              pairs.sort_by(&:first).to_h
            else value.respond_to?(:to_global_id) ? value.to_global_id.to_s : value
            end
          end
        end
      end
    end
  end
end
