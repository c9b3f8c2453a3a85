# frozen_string_literal: true

require_relative "symbols"

module Sidekiq
  module Oxide
    module Cron
      # Translates an entry in sidekiq-scheduler's format into the fields of an Entry.
      class SchedulerEntry
        ONE_OFFS = %w[at in].freeze
        TIMINGS = ["cron", "every", "interval", *ONE_OFFS].freeze
        # These are not sidekiq-cron's.
        OWN_KEYS = [*TIMINGS - ["cron"], "enabled", "rails_env", "include_metadata", "keyword_argument"].freeze
        # These govern the thread that pushes in sidekiq-scheduler, and never the job.
        THREAD_OPTIONS = %w[overlap mutex blocking timeout].freeze
        CLASS_NAME = /\A(::)?[[:upper:]][[:word:]]*(::[[:upper:]][[:word:]]*)*\z/

        class << self
          # Whether only sidekiq-scheduler could read this. An anchored hash may be anything, such as arguments.
          def shows?(name, fields, anchored)
            return false unless fields.is_a?(Hash)

            entry = new(name, fields)
            anchored ? entry.whole? && entry.own_keys? : entry.own_keys? || entry.named_for_class?
          end

          def timed?(fields) = fields.is_a?(Hash) && fields.keys.map(&:to_s).intersect?(TIMINGS)

          # A key with no value, as ERB leaves for a variable that is not set, is false.
          def flag(fields, key, default)
            value = fields.fetch(key, default) || false
            return value.to_s.match?(Entry::YES) if value.to_s.match?(Entry::FLAG)

            raise ConfigurationError, "#{key} is #{value.inspect[0, 100]}; it must be true or false"
          end
        end

        def initialize(name, fields)
          @name = name
          @fields = fields.transform_keys(&:to_s)
        end

        def own_keys? = @fields.keys.intersect?(OWN_KEYS)

        def named_for_class? = !names_class? && CLASS_NAME.match?(@name.to_s)

        def whole? = SchedulerEntry.timed?(@fields) && (names_class? || named_for_class?)

        # Nil for an entry that sidekiq-scheduler would not load either. Yields each warning.
        def translate(&warn)
          @warn = warn
          return unless for_this_environment?

          enabled = SchedulerEntry.flag(@fields, "enabled", true)
          kind = timing(enabled) or return
          fields = @fields.except(*TIMINGS, "enabled", "rails_env").merge("cron" => line(kind))
          fields["class"] = @name if named_for_class?
          fields["status"] = "disabled" unless enabled
          fields["keyword_argument"] = false unless fields["args"].is_a?(Hash)
          fields.merge("args" => arguments)
        end

        private

        # sidekiq-cron would read a string as JSON.
        def arguments = Symbols.marked(@fields["args"].then { (_1 in String | Symbol) ? [_1] : _1 })

        def names_class? = @fields.values_at(*Entry::CLASSES).any?

        def for_this_environment?
          wanted = @fields["rails_env"]
          wanted.nil? || Array(wanted).join(",").split(",").map(&:strip).include?(Environment.current)
        end

        def timing(enabled)
          written = TIMINGS & @fields.keys
          refuse "it has no cron, every or interval" if written.empty?
          kind, other = written.reject { |key| Array(@fields[key]).join.strip.empty? }
          refuse "it has both #{kind} and #{other}" if other
          return warning("its #{written.first} is empty, so it never runs") unless kind
          return kind unless ONE_OFFS.include?(kind)

          refuse "#{kind} is for a single run, which cron does not make. Call perform_#{kind} instead" if enabled
        end

        def line(kind)
          value, *options = @fields[kind].is_a?(Array) ? @fields[kind] : [@fields[kind]]
          first_in = read_options(kind, options)["first_in"]
          if first_in
            warning("first_in #{kind == "cron" ? "is ignored" : "shifts each run, and does not count from boot"}")
          end
          return value if kind == "cron"

          ["@every #{value}", (first_in if first_in.to_s.match?(/[1-9]/))].compact.join(" + ")
        end

        def read_options(kind, hashes)
          refuse "#{kind} must be one value, or a list of that and its options" unless hashes.all?(Hash)
          options = {}.merge(*hashes).transform_keys(&:to_s)
          unknown = options.keys - ["first_in", *THREAD_OPTIONS]
          unknown.empty? ? options : refuse("the option #{unknown.first.inspect} of #{kind} cannot be honoured")
        end

        def warning(text)
          @warn.call("Cron entry #{@name.inspect}: #{text}")
          nil
        end

        def refuse(reason) = raise(ConfigurationError, reason)
      end
    end
  end
end
