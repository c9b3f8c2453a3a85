# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Limits
      # One call of `sidekiq_limit`.
      class Limit
        NAME = /\A[[:word:]:.-]{1,200}\z/
        # Redis keeps an entry for each slot that is taken.
        MOST_SLOTS = 1_000_000
        PERIODS = (0.01..(366 * 24 * 3600))

        attr_reader :owner, :size, :key

        def initialize(owner, concurrency: nil, rate: nil, per: nil, key: nil, name: nil) # rubocop:disable Metrics/ParameterLists -- The macro's options.
          @owner = owner
          @size = concurrency || rate
          @key = key
          @name = name&.to_s
          check_size(concurrency, rate, per)
          refuse "key", key, "a lambda that takes the job's arguments" unless key.nil? || key.respond_to?(:call)
          refuse "name", name, "up to 200 letters, digits and _ - . :" unless name.nil? || NAME.match?(@name)
          @period = (per.to_f * 1000).ceil
        end

        def rate? = @period.positive?

        # A class that `Class.new` makes gets its name only after its body has run.
        def name = @name || owner.name || "anonymous"

        # Limits with one id share their slots. `src/features/limits/lua/wait_lists.lua` reads it.
        def id = "#{name}/#{@period}#{"/" if key}"

        # Equal for two limits whose keys are the same code, as when a file is loaded twice. Lambdas from one helper or
        # loop have one location too, and differ in the variables that they close over.
        def key_origin
          location = key.source_location if key.respond_to?(:source_location)
          return key unless location
          return location unless key.is_a?(Proc)

          scope = key.binding
          [location, scope.local_variables.map { scope.local_variable_get(_1) }]
        end

        private

        def check_size(concurrency, rate, per)
          if concurrency.nil? == rate.nil?
            raise ArgumentError, "sidekiq_limit of #{owner} needs one of concurrency and rate"
          end

          valid = size.is_a?(Integer) && size.between?(1, MOST_SLOTS)
          refuse (rate.nil? ? "concurrency" : "rate"), size, "a whole number from 1 to #{MOST_SLOTS}" unless valid
          if rate
            refuse "per", per, "from 0.01 seconds to a year" unless per.is_a?(Numeric) && PERIODS.cover?(per.to_f)
          elsif per
            refuse "per", per, "left out, since it belongs to a rate"
          end
        end

        def refuse(option, value, accepted)
          raise ArgumentError, "#{option} in sidekiq_limit of #{owner} is #{value.inspect}; it must be #{accepted}"
        end
      end
    end
  end
end
