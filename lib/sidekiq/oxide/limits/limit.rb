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
        OPTIONS = %i[concurrency rate per key name ordered on_death].freeze
        # What Redis is told in place of a size that is each key's own.
        BY_KEY = 0
        SIZES = "a whole number from 1 to #{MOST_SLOTS}".freeze

        # `size_block` is nil unless each key has its own size, and `on_death` unless the limit is ordered.
        attr_reader :owner, :size, :size_block, :key, :on_death

        def initialize(owner, **options)
          @owner = owner
          unknown = (options.keys - OPTIONS).first
          if unknown
            raise ArgumentError, "sidekiq_limit of #{owner} has no option #{unknown}, only #{OPTIONS.join(", ")}"
          end

          read_size(*options.values_at(:concurrency, :rate))
          read_period(options[:per])
          read_names(*options.values_at(:key, :name))
          read_order(*options.values_at(:ordered, :on_death))
        end

        def rate? = @period.positive?

        def ordered? = !@on_death.nil?

        # Takes what `size_block` has returned.
        def checked_size(value)
          return MOST_SLOTS if value == Float::INFINITY

          size?(value) ? value : refuse("the result of #{@kind}", value, "#{SIZES}, or Float::INFINITY")
        end

        # Its part of a wait list's name.
        def semaphore_in(list) = list.split("|").find { key ? _1.start_with?(id) : _1 == id }

        # The options that were given, with these in place of their blocks.
        def to_h(its_key, its_size)
          { name:, key: its_key, @kind => its_size, per: @per, ordered: (true if ordered?) }
            .reject { |option, value| option == :key ? key.nil? : value.nil? }
        end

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

        def size?(value) = value.is_a?(Integer) && value.between?(1, MOST_SLOTS)

        def read_size(concurrency, rate)
          if concurrency.nil? == rate.nil?
            raise ArgumentError, "sidekiq_limit of #{owner} needs one of concurrency and rate"
          end

          @kind, given = rate.nil? ? [:concurrency, concurrency] : [:rate, rate]
          @size, @size_block = given.respond_to?(:call) ? [BY_KEY, given] : given
          refuse @kind, given, "#{SIZES}, or a lambda that returns one" unless @size_block || size?(given)
        end

        def read_period(per)
          if @kind == :rate
            refuse "per", per, "from 0.01 seconds to a year" unless per.is_a?(Numeric) && PERIODS.cover?(per.to_f)
          elsif per
            refuse "per", per, "left out, since it belongs to a rate"
          end
          @per = per
          @period = (per.to_f * 1000).ceil
        end

        def read_names(key, name)
          @key = key
          @name = name&.to_s
          refuse "key", key, "a lambda that takes the job's arguments" unless key.nil? || key.respond_to?(:call)
          refuse "name", name, "up to 200 letters, digits and _ - . :" unless name.nil? || NAME.match?(@name)
        end

        def read_order(ordered, on_death)
          refuse "ordered", ordered, "true or false" unless ordered in true | false | nil
          refuse "ordered", ordered, "left out, unless the limit is concurrency: 1" if ordered && (rate? || size != 1)
          refuse "on_death", on_death, "left out, unless the limit is ordered" if on_death && !ordered
          refuse "on_death", on_death, ":skip or :stop" unless on_death in :skip | :stop | nil
          @on_death = on_death || :skip if ordered
        end

        def refuse(option, value, accepted)
          raise ArgumentError, "#{option} in sidekiq_limit of #{owner} is #{value.inspect}; it must be #{accepted}"
        end
      end
    end
  end
end
