# frozen_string_literal: true

require_relative "job_context/bookkeeping"
require_relative "job_context/field_names"

module Sidekiq
  module Oxide
    # What the app has given a job besides its arguments, such as its tenant. Middleware puts that in the payload, and
    # Active Job in its own data.
    #
    # A field that is a hash counts as one field for each of its keys, as in "cattr.tenant" for `Current.tenant`.
    class JobContext
      # Active Job adds these to a hash, to say how it is to be rebuilt.
      MARKS = %w[_aj_symbol_keys _aj_ruby2_keywords _aj_hash_with_indifferent_access].freeze
      # Every Active Job has both, so they are context only where they are not the app's defaults.
      REGIONAL = %w[locale timezone].freeze
      CURRENT_ATTRIBUTES = /\Acattr(_\d+)?\z/

      Configuration.define(:context_fields, nil, FieldNames::ACCEPTED) { FieldNames.read(_1) }

      def initialize(job)
        @job = job
        @data = Core::ActiveJobSupport.data(job)
      end

      # By name, with the values that JSON gives back.
      def fields = @fields ||= in_payload.empty? && in_active_job.empty? ? {} : flatten(in_payload, in_active_job)

      def empty? = fields.empty?

      # The fields that tell two jobs apart: those that the app has named, or else all.
      def counted
        names = chosen_names or return without_repeated_tenant

        flatten(@job, @data).select { |field, _| names.any? { |name| field == name || field.start_with?("#{name}.") } }
      end

      # Whether the app has overridden Active Job's `serialize` to add a field.
      def extends_active_job? = in_active_job.except(*REGIONAL).any?

      # The job as it would be with no context but its locale and zone.
      def bare_job
        job = @job.except(*in_payload.keys - REGIONAL)
        @data ? job.merge("args" => [@data.except(*in_active_job.keys - REGIONAL)]) : job
      end

      private

      # acts_as_tenant writes an Active Job's tenant into its data, and its middleware, where that runs, writes it into
      # the payload as well. A cron entry's job has only the first, and is still equal to the app's.
      def without_repeated_tenant
        return fields unless in_active_job.key?("current_tenant")

        names = %w[acts_as_tenant.class acts_as_tenant.id]
        repeated = in_active_job["current_tenant"].to_s.end_with?("/#{fields.values_at(*names).join("/")}")
        repeated ? fields.except(*names) : fields
      end

      # Nil if neither the job nor the app has named any.
      def chosen_names
        given = @job["context_fields"]
        return Core::Setup.configuration.context_fields if given.nil?

        FieldNames.read(given) || Core::JobOptions.refuse(@job, "context_fields", FieldNames::ACCEPTED)
      end

      def in_payload
        @in_payload ||= Bookkeeping.payload_without(@job).then do |added|
          added.empty? ? added : added.reject { |name, value| class_option?(name, value) }
        end
      end

      def in_active_job = @in_active_job ||= @data ? Bookkeeping.active_job_without(@data) : {}

      # Middleware or `set` may have put a tenant in the place of the class's own value.
      def class_option?(name, value)
        @options ||= [@job["class"], @job["wrapped"]].compact.reduce(Sidekiq.default_job_options) do |options, owner|
          job_class = Core::JobOptions.class_named(owner)
          job_class.respond_to?(:get_sidekiq_options) ? options.merge(job_class.get_sidekiq_options) : options
        end
        @options.key?(name) && (@options[name] == value || as_stored(@options[name]) == as_stored(value))
      end

      def flatten(*sources)
        pairs = sources.compact.flat_map { |source| source.flat_map { |name, value| parts(name.to_s, value) } }
        pairs.group_by(&:first).transform_values { |same| same.map(&:last).uniq }
      end

      def parts(name, value)
        return [] if name == "args" || name == "arguments" || default?(name, value)

        value = as_stored(value)
        value = attributes(value) if CURRENT_ATTRIBUTES.match?(name)
        (value.is_a?(Hash) ? value.except(*MARKS).transform_keys { "#{name}.#{_1}" } : { name => value }).compact.to_a
      end

      # Sidekiq 8 writes a list of pairs, in the order in which they were set, with each name a serialized Symbol.
      def attributes(stored)
        return stored unless stored.is_a?(Array) && stored.all? { _1 in [_, _] }

        stored.to_h.transform_keys { |name| name.is_a?(Hash) ? name["value"] : name }
      end

      def default?(name, value)
        case name
        when "locale" then defined?(::I18n) && value.to_s == ::I18n.default_locale.to_s
        when "timezone" then Time.respond_to?(:zone_default) && value == Time.zone_default&.name
        end
      end

      def as_stored(value) = value.is_a?(String) ? value : Sidekiq.load_json(Sidekiq.dump_json([value])).first
    end
    private_constant :JobContext
  end
end
