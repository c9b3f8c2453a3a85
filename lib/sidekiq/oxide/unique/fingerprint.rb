# frozen_string_literal: true

require "digest"

module Sidekiq
  module Oxide
    module Unique
      # The digest that equal jobs share.
      module Fingerprint
        KEY_LISTS = %w[_aj_symbol_keys _aj_ruby2_keywords].freeze

        class << self
          def of(job)
            text = JSON.generate(sorted(context(job)))
            (Encryption.keyed_digest(job, text) || ::Digest::SHA256.hexdigest(text))[0, 32]
          end

          private

          def context(job)
            name = job["wrapped"] || job["class"]
            job_class = JobOptions.class_named(name)
            return own_context(job_class, job) if job_class.respond_to?(:sidekiq_unique_context)

            # The rest of an Active Job's data is new at each push.
            [name.to_s, job["queue"], ActiveJobSupport.data(job)&.[]("arguments") || job["args"]]
          end

          # Nil would make all such jobs equal, and most objects' text shows their address, which would make none so.
          def own_context(job_class, job)
            context = job_class.sidekiq_unique_context(job)
            return context if !context.nil? && comparable?(context)

            raise ArgumentError, "sidekiq_unique_context of #{job_class} returned #{context.inspect[0, 200]}; it " \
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
    private_constant :Unique
  end
end
