# frozen_string_literal: true

require_relative "limit"
require_relative "rule_registry"
require_relative "rules"

module Sidekiq
  module Oxide
    module Limits
      # The class methods of every `Sidekiq::Job` and Active Job.
      module Macros
        class << self
          def names = %i[sidekiq_limit sidekiq_fair]

          # A method that another gem has given jobs already is left to it.
          def install
            names.each { |name| remove_method(name) if Job::Options::ClassMethods.method_defined?(name) }
            Job::Options::ClassMethods.include(self)
          end

          # The names that mean another gem's method.
          def displaced
            job_class = Class.new { include Job }
            names.reject { |name| job_class.method(name).owner == self }
          end

          # With the gem off no rule applies, so a wrong one must not keep its class from loading.
          def refuse(error) = Core::Setup.configuration.enabled ? raise(error) : Core::Report.warn(error.message)
        end

        # Limits this class and its subclasses together, across the whole fleet. A class may have several limits.
        #
        # @option options [Integer, #call] :concurrency how many may run at once; a lambda takes the job's arguments
        # @option options [Integer, #call] :rate how many may start in any span of `per`; a lambda likewise
        # @option options [Numeric] :per seconds
        # @option options [#call] :key takes the job's arguments; each key then has the limit to itself
        # @option options [String, Symbol] :name classes that use one name share the limit
        # @option options [Boolean] :ordered with `concurrency: 1`, a key's jobs keep their order through retries
        # @option options [:skip, :stop] :on_death whether an ordered key goes on past a job that has died
        # @raise [ArgumentError] on a wrong option, unless `enabled` is false
        def sidekiq_limit(**)
          raise ArgumentError, "sidekiq_limit of #{self} takes no block; pass a lambda as key" if block_given?

          limit = Limit.new(self, **)
          RuleRegistry.check(limit)
          @sidekiq_oxide_rules = (@sidekiq_oxide_rules || Rules::NONE).with_limit(limit)
          RuleRegistry.add(self)
        rescue ArgumentError => e
          Macros.refuse(e)
        end

        # Has the keys of a queue take turns, by the thread time that they use.
        #
        # @param key [#call] takes the job's arguments
        # @raise [ArgumentError] on a wrong option, unless `enabled` is false
        def sidekiq_fair(key: nil, **unknown)
          raise ArgumentError, "sidekiq_fair of #{self} takes only key, not #{unknown.keys.first}" if unknown.any?

          unless key.respond_to?(:call)
            raise ArgumentError,
                  "key in sidekiq_fair of #{self} is #{key.inspect}; it must be a lambda that takes the job's arguments"
          end

          @sidekiq_oxide_rules = (@sidekiq_oxide_rules || Rules::NONE).with_fair_key(key)
          RuleRegistry.add(self)
        rescue ArgumentError => e
          Macros.refuse(e)
        end

        # For tests: the limits of a job with these arguments, in the caller's context. It needs no Redis.
        #
        # @return [Array<Hash>] each limit's options, with what its blocks return in their place
        ruby2_keywords def sidekiq_limits_for(*given)
          arguments = KeyArguments.of_call(self, given)
          Rules.of(self).limits.map do |limit|
            size = limit.size_block ? limit.checked_size(arguments.key_from(limit.size_block) { 1 }) : limit.size
            limit.to_h(limit.key && arguments.key_from(limit.key, &:itself).tap { KeyText.of(_1) }, size)
          end
        end

        # For tests: the fair key of a job with these arguments, in the caller's context.
        ruby2_keywords def sidekiq_fair_key_for(*given)
          Rules.of(self).fair_key&.then { KeyArguments.of_call(self, given).key_from(_1, &:itself) }
        end

        # @api private
        def sidekiq_oxide_rules = @sidekiq_oxide_rules&.under(Rules.of(superclass)) || Rules.of(superclass)
      end
    end
  end
end
