# frozen_string_literal: true

module Sidekiq
  module Oxide
    class JobContext
      # `context_fields`, which is both a setting and a job's option.
      module Names
        ACCEPTED = 'a list of the names of fields, such as ["cattr.tenant"], or none'
        NAME = /\A[^\s,]{1,200}\z/

        class << self
          # Nil if neither the job nor the app has named any.
          def of(job)
            given = job["context_fields"]
            return Core::Setup.configuration.context_fields if given.nil?

            read(given) or raise ArgumentError, "context_fields of #{job["wrapped"] || job["class"]} is " \
                                                "#{given.inspect[0, 100]}; it must be #{ACCEPTED}"
          end

          # Nil for a wrong value.
          def read(value)
            value = value.to_s == "none" ? [] : value.to_s.split(/[,\s]+/) if value in String | Symbol
            value.map(&:to_s) if value.is_a?(Array) && value.all? { (_1 in String | Symbol) && NAME.match?(_1) }
          end
        end
      end
    end
  end
end
