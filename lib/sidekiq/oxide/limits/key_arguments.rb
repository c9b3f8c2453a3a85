# frozen_string_literal: true

module Sidekiq
  module Oxide
    # A job's arguments, for its key blocks.
    #
    # None of the app's middleware has run yet, so an Active Job's record may not load here though it will for
    # `perform`. Its GlobalID then stands in, and Active Job meets any real failure itself, as `discard_on` expects.
    class KeyArguments
      GLOBAL_ID = "_aj_globalid"
      SERIALIZED = "_aj_serialized"
      # These say how Active Job is to rebuild a hash.
      MARKS = %w[_aj_symbol_keys _aj_ruby2_keywords _aj_hash_with_indifferent_access].freeze

      # A block may change what it is given, so it gets a copy unless the job's hash is disposable.
      def initialize(job, disposable:)
        @class_name = job["wrapped"]
        job = decrypted(job) if job["encrypt"]
        data = ActiveJobSupport.data(job)
        values = data ? data["arguments"] : job["args"]
        values = Sidekiq.load_json(Sidekiq.dump_json(values)) unless disposable
        @values = data ? deserialize(values) : values
      end

      # A job whose record is gone must still reach Active Job, though its block cannot do without the record.
      def key_from(block)
        block.call(*@values)
      rescue StandardError => e
        raise unless @not_found

        record = @secret ? "a record" : @not_found
        Report.warn("a key of a #{@class_name} is nil, because #{record} was not found and the key block " \
                    "raised #{e.class} on its GlobalID")
        nil
      end

      private

      def decrypted(job)
        job.merge("args" => Encryption.decrypted_args(job)).tap { @secret = EncryptedArguments.secret(_1) }
      end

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
        @not_found ||= serialized[GLOBAL_ID] || "a record" if e.cause.class.name.to_s.end_with?("NotFound")
        ::GlobalID.parse(serialized[GLOBAL_ID]) || serialized
      end

      # Active Job rebuilds it without its values, so that one which fails does not take the others with it.
      def hash_of(serialized)
        outline = serialized.to_h { |key, value| [key, (value if MARKS.include?(key))] }
        hash = ::ActiveJob::Arguments.deserialize([outline]).first
        hash.each_key { |key| hash[key] = deserialize(serialized[key.to_s]) }
      end
    end
    private_constant :KeyArguments
  end
end
