# frozen_string_literal: true

require_relative "key_arguments"
require_relative "key_text"

module Sidekiq
  module Oxide
    # A class's limits and fair key. It names the wait list of each job, as `src/limits/lua/wait_lists.lua` reads it.
    class Rules
      # Stands for the keys of a job that the classifier could not find. The thread that takes it tries again.
      UNCLASSIFIED = "?"

      attr_reader :limits, :fair_key

      def initialize(limits = [], fair_key = nil)
        @limits = limits.freeze
        @fair_key = fair_key
      end

      NONE = new

      def self.of(job_class) = job_class.is_a?(Macros) ? job_class.sidekiq_oxide_rules : NONE

      def none? = equal?(NONE)

      def rate? = limits.any?(&:rate?)

      def with_limit(limit) = Rules.new([*limits.reject { _1.id == limit.id }, limit], @fair_key)

      def with_fair_key(key) = Rules.new(limits, key)

      # A class's own rules with those that it inherits, which can grow later. The result is the same object until they
      # do, since the classifier tells a change by that.
      def under(inherited)
        return self if inherited.none?

        base, merged = @under
        return merged if base.equal?(inherited)

        merged = limits.reduce(inherited.with_fair_key(fair_key || inherited.fair_key), :with_limit)
        (@under = [inherited, merged]).last
      end

      # Runs the app's key blocks, which may raise. A job's hash is disposable if `perform` will not get it.
      def wait_list(job, disposable: false)
        arguments = KeyArguments.new(job, disposable:) if @fair_key || limits.any?(&:key)
        list = +key_text(@fair_key, arguments)
        limits.zip(prefixes) { |limit, prefix| list << prefix << (limit.key ? key_text(limit.key, arguments) : "") }
        list
      end

      # False if a limit was deployed after the job had joined this list.
      def met_by?(list)
        return false if list.nil? || list == UNCLASSIFIED

        @patterns ||= limits.zip(prefixes).map do |limit, prefix|
          /#{Regexp.escape(prefix)}#{"(\\||\\z)" unless limit.key}/
        end
        @patterns.all? { _1.match?(list) }
      end

      private

      def prefixes = @prefixes ||= limits.map { |limit| "|#{limit.id}" }

      def key_text(block, arguments) = KeyText.of((arguments.key_from(block) if block))
    end
    private_constant :Rules
  end
end
