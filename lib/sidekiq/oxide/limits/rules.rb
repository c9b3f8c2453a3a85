# frozen_string_literal: true

require_relative "key_arguments"
require_relative "key_text"
require_relative "secret_keys"

module Sidekiq
  module Oxide
    module Limits
      # A class's limits and fair key. It names the wait list of each job,
      # as `src/features/limits/lua/wait_lists.lua` reads it.
      class Rules
        # Stands for the keys of a job that the classifier could not find. The thread that takes it tries again.
        UNCLASSIFIED = "?"
        LIMIT_IN_LIST = %r{(?<=\|)[^/]+/\d+/?}

        attr_reader :limits, :fair_key

        def initialize(limits = [], fair_key = nil)
          @limits = limits.freeze
          @fair_key = fair_key
        end

        NONE = new

        def self.of(job_class) = job_class.is_a?(Macros) ? job_class.sidekiq_oxide_rules : NONE

        def none? = equal?(NONE)

        def keyed? = !fair_key.nil? || limits.any?(&:key)

        def rate? = limits.any?(&:rate?)

        def with_limit(limit) = Rules.new([*limits.reject { _1.id == limit.id }, limit], @fair_key)

        def with_fair_key(key) = Rules.new(limits, key)

        # A class's own rules with those that it inherits, which can grow later. The result is the same object until
        # they do, since the classifier tells a change by that.
        def under(inherited)
          return self if inherited.none?

          base, merged = @under
          return merged if base.equal?(inherited)

          merged = limits.reduce(inherited.with_fair_key(fair_key || inherited.fair_key), :with_limit)
          (@under = [inherited, merged]).last
        end

        # Runs the app's key blocks, which may raise. A job's hash is disposable if `perform` will not get it.
        def wait_list(job, disposable: false)
          arguments = KeyArguments.new(job, disposable:) if keyed?
          list = +(fair_key ? key_text(fair_key, Limits::SecretKeys::FAIR, arguments, job) : KeyText::NONE)
          limits.zip(ids) do |limit, id|
            list << "|" << id << (limit.key ? key_text(limit.key, id, arguments, job) : "")
          end
          list
        end

        # False if a limit was deployed or removed after the job had joined this list.
        def met_by?(list)
          !list.nil? && list != UNCLASSIFIED && list.scan(LIMIT_IN_LIST).sort! == (@sorted_ids ||= ids.sort)
        end

        # Whether a key block gave nil for this list.
        def lacks_key?(list) = list.count(KeyText::NONE) > (fair_key ? 0 : 1)

        private

        def ids = @ids ||= limits.map(&:id)

        def key_text(block, id, arguments, job)
          salt = Limits::SecretKeys.salt_for(job, id)
          KeyText.of(arguments.key_from(block) { |missing| return KeyText.of_missing(missing, salt) }, salt)
        end
      end
    end
  end
end
