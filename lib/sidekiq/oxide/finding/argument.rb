# frozen_string_literal: true

require_relative "values"

module Sidekiq
  module Oxide
    module Finding
      # A value that a job must have, under this key if one is named.
      class Argument
        MODEL_AND_ID = %r{\A[A-Z][\w:]*/(.+)\z}

        # Texts, of which the job's JSON has at least one as a value, or as the id in a GlobalID.
        attr_reader :terms

        def initialize(value, name = nil)
          @name = name&.to_s
          record = value.respond_to?(:to_global_id) ? value.to_global_id : value
          if defined?(::GlobalID) && record.is_a?(::GlobalID)
            @forms = [record.to_s, [record.model_name, record.model_id.to_s]]
            @terms = [record.to_s, record.model_id.to_s]
          else
            @forms = [Criteria.text(value, "arg", "text, a number, a record, or a hash of those")]
            @terms = [*@forms, *@forms.first[MODEL_AND_ID, 1]]
          end
        end

        # Takes what Values.of gives.
        def among?(values) = values.any? { |name, value| (@name.nil? || @name == name) && @forms.include?(value) }
      end
    end
  end
end
