# frozen_string_literal: true

require_relative "job"
require_relative "line"
require_relative "overrides"

module Sidekiq
  module Oxide
    module Cron
      # One checked entry of a schedule.
      class Entry
        FLAGS = %w[active_job date_as_argument symbolize_args include_metadata keyword_argument].freeze
        TEXTS = %w[name namespace cron tz class klass queue status queue_name_prefix queue_name_delimiter].freeze
        KEYS = ([*TEXTS, *FLAGS, "args", "context", "description", "source", "grace_period"] |
                Overrides::KEYS).freeze
        # An anchored hash of arguments may well have one of the other keys.
        TELLING_KEYS = (KEYS - ["tz", "context", *Overrides::KEYS] + %w[queue retry]).freeze
        NUMBERS = %w[retry retry_for backtrace dead expires_in unique_for grace_period].freeze
        CLASSES = %w[class klass].freeze
        FLAG = /\A(true|t|yes|y|1|false|f|no|n|0)\z/i
        YES = /\A[ty1]/i
        DEFAULT_GRACE = 3600
        LONGEST_NAME = 200
        MOST_ENTRIES = 1000

        class << self
          def template?(fields)
            keys = fields.keys.map(&:to_s)
            # A misspelt key must not pass for a missing one.
            (keys - KEYS).empty? ? !(keys.include?("cron") && keys.intersect?(CLASSES)) : !keys.intersect?(TELLING_KEYS)
          end

          def check_together(entries)
            raise ConfigurationError, "it has more than #{MOST_ENTRIES} entries" if entries.size > MOST_ENTRIES

            twice, = entries.map(&:name).tally.find { |_, count| count > 1 }
            twice ? raise(ConfigurationError, "two entries are named #{twice.inspect}") : entries
          end
        end

        attr_reader :name, :job

        # With `sidekiq_cron`, it warns where that gem would use another queue.
        def initialize(fields, name, sees_classes:, sidekiq_cron: false)
          @sidekiq_cron = sidekiq_cron
          refuse "it must be a hash with cron and class" unless fields.is_a?(Hash)
          @fields = fields.transform_keys(&:to_s).compact
          check_kinds
          check_values
          @name = full_name(name || required("name"))
          required("cron")
          @line = Line.new(@fields["cron"], @fields["tz"])
          @job = Job.new(@fields["klass"] || required("class"), arguments, job_options, sees_classes:)
        end

        def check = (job.check if enabled?)

        def settings
          grace = @fields.fetch("grace_period", DEFAULT_GRACE)
          { name:, cron: @line.text, class: job.class_name, enabled: enabled?, grace: }
        end

        def enabled? = @fields["status"] != "disabled"

        def warnings
          found = enabled? ? [*@line.warning, *job.warnings(sidekiq_cron: @sidekiq_cron)] : []
          found.map { |warning| "Cron entry #{name.inspect}: #{warning}" }
        end

        private

        def check_kinds
          unknown = @fields.keys - KEYS
          refuse "#{unknown.first.inspect} is not one of #{KEYS.join(", ")}" if unknown.any?
          TEXTS.each do |key|
            expect(key, "text") { |value| [String, Symbol, Integer].include?(value.class) }
            @fields[key] = @fields[key].to_s if @fields.key?(key)
          end
          FLAGS.each { |key| expect(key, "true or false") { |value| value.to_s.match?(FLAG) } }
        end

        def check_values
          expect("status", "enabled or disabled") { |value| %w[enabled disabled].include?(value) }
          NUMBERS.each { |key| @fields[key] = unquote(@fields[key]) if @fields[key].is_a?(String) }
          Overrides::KINDS.each { |key, (accepted, test)| expect(key, accepted, &test) }
          expect("context", Context::ACCEPTED) { |value| Context.valid?(value) }
          expect("grace_period", "seconds, 0 or more") { |value| value.is_a?(Numeric) && value.finite? && value >= 0 }
        end

        def expect(key, accepted)
          return unless @fields.key?(key) && !yield(@fields[key])

          refuse "#{key} is #{@fields[key].inspect[0, 100]}; it must be #{accepted}"
        end

        def required(key) = @fields[key].to_s.strip.then { |value| value.empty? ? refuse("it has no #{key}") : value }

        def full_name(name)
          name = [(@fields["namespace"] unless @fields["namespace"] == "default"), name].compact.join(":")
          name.bytesize.between?(1, LONGEST_NAME) ? name : refuse("its name must have 1 to #{LONGEST_NAME} bytes")
        end

        def job_options
          flags = FLAGS.to_h { |key| [key, @fields[key].to_s.match?(YES)] }
          @fields.slice(*Overrides::KEYS, "context", "queue_name_prefix", "queue_name_delimiter").merge(flags)
        end

        # As JSON, which is what a job would get. A string is read as JSON if it is any.
        def arguments
          given = @fields.fetch("args", [])
          given = parse(given) if given.is_a?(String)
          JSON.generate(given.is_a?(Array) ? given : [given])
        rescue JSON::JSONError => e
          refuse "args cannot be written as JSON: #{e.message}"
        end

        def unquote(text) = Integer(text, 10, exception: false) || parse(text)

        def parse(text)
          JSON.parse(text)
        rescue JSON::ParserError
          text
        end

        def refuse(reason) = raise(ConfigurationError, reason)
      end
    end
  end
end
