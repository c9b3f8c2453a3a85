# frozen_string_literal: true

require_relative "../job_context"

module Sidekiq
  module Oxide
    module Limits
      # A job's arguments, for its key blocks.
      #
      # Where an Active Job's record does not load, its GlobalID stands in. Active Job meets the failure itself, as
      # `discard_on` expects.
      class KeyArguments
        GLOBAL_ID = "_aj_globalid"
        SERIALIZED = "_aj_serialized"

        # As they would come out of Redis, were a job of the class pushed with these.
        def self.of_call(job_class, given)
          is_active_job = defined?(::ActiveJob::Base) && job_class < ::ActiveJob::Base
          args = is_active_job ? [{ "arguments" => ::ActiveJob::Arguments.serialize(given) }] : given
          new(Sidekiq.load_json(Sidekiq.dump_json({ "wrapped" => is_active_job, "args" => args })), disposable: true)
        end

        # A block may change what it is given, so it gets a copy unless the job's hash is disposable.
        def initialize(job, disposable:)
          job = job.merge("args" => Encryption.decrypted_args(job)) if job["encrypt"]
          data = Core::ActiveJobSupport.data(job)
          values = data ? data["arguments"] : job["args"]
          values = Marshal.load(Marshal.dump(values)) unless disposable
          @values = data ? deserialize(values) : values
        end

        # A job whose record is gone must still reach Active Job, though its block cannot do without the record. This
        # then yields the record's GlobalID.
        def key_from(block)
          # A key that comes from the job's context needs no argument, and a lambda raises on those it does not take.
          block.is_a?(Proc) && block.arity.zero? ? block.call : block.call(*@values)
        rescue StandardError => e
          return yield(@not_found) if @not_found

          # The block has tripped over a GlobalID, and the reason for that, such as an outage, is what counts.
          raise e, cause: e.cause || @load_error
        end

        private

        def deserialize(value)
          case value
          when Array then value.map { deserialize(_1) }
          when Hash then value.key?(GLOBAL_ID) || value.key?(SERIALIZED) ? object_of(value) : hash_of(value)
          else value
          end
        end

        def object_of(serialized)
          ::ActiveJob::Arguments.deserialize([serialized]).first
        rescue ::ActiveJob::DeserializationError => e
          @load_error ||= e
          @not_found ||= serialized[GLOBAL_ID] || serialized.to_s if e.cause.class.name.to_s.end_with?("NotFound")
          ::GlobalID.parse(serialized[GLOBAL_ID]) || serialized
        end

        # Active Job rebuilds it without its values, so that one which fails does not take the others with it.
        def hash_of(serialized)
          outline = serialized.to_h { |key, value| [key, (value if JobContext::MARKS.include?(key))] }
          hash = ::ActiveJob::Arguments.deserialize([outline]).first
          hash.each_key { |key| hash[key] = deserialize(serialized[key.to_s]) }
        end
      end
    end
  end
end
