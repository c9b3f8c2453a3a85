# frozen_string_literal: true

module Sidekiq
  module Oxide
    class JobContext
      # Reads `context_fields`, which is both a setting and a job's option.
      module FieldNames
        ACCEPTED = 'a list of the names of fields, such as ["cattr.tenant"], or none'
        NAME = /\A[^\s,]{1,200}\z/

        # Nil for a wrong value.
        def self.read(value)
          value = value.to_s == "none" ? [] : value.to_s.split(/[,\s]+/) if value in String | Symbol
          value.map(&:to_s) if value.is_a?(Array) && value.all? { (_1 in String | Symbol) && NAME.match?(_1) }
        end
      end
    end
  end
end
