# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Limits
      # The classes in this process that have a limit or a fair key.
      module RuleRegistry
        # Rails' reloader leaves old versions of a class behind, which these must not keep alive.
        CLASSES = ObjectSpace::WeakMap.new
        # By a limit's id, the classes that have declared it.
        OWNERS = Hash.new { |owners, id| owners[id] = ObjectSpace::WeakMap.new }

        class << self
          # Is called with the classes that get a rule from now on.
          attr_writer :listener

          def any? = @any

          def add(job_class)
            CLASSES[job_class] = @any = true
            Core::Features.reconsider_classes
            Core::ServerMiddleware.install_for_testing if Core::Backend.tests_possible?
            @listener&.call(with_descendants(job_class))
          end

          # Refuses a limit that would share slots with one that means something else. Those with its id agree already.
          def check(limit)
            check_order(limit)
            owners = OWNERS[limit.id]
            sharing = owners.keys.find { |other| other != limit.owner && current?(other) }
            [limit.owner, *sharing].flat_map { Rules.of(_1).limits }.select { _1.id == limit.id }.each do |other|
              problem = conflict(limit, other) or next
              raise ArgumentError, "name in sidekiq_limit of #{limit.owner} is #{limit.name.inspect}, #{problem}"
            end
            owners[limit.owner] = true
          end

          def classes = CLASSES.keys.select { current?(_1) }.flat_map { with_descendants(_1) }.uniq

          # As the crate reads them. A class that `Class.new` makes has no name until its body has run.
          def settings(job_classes = classes)
            named = job_classes.select(&:name)
            sizes = named.flat_map { Rules.of(_1).limits }.to_h { |limit| [limit.id, limit.size] }
            { classes: named.map(&:name), ordered: named.select { Rules.of(_1).ordered }.map(&:name), sizes: }
          end

          private

          # A job that was the head of one line could wait for ever in another.
          def check_order(limit)
            other = Rules.of(limit.owner).ordered
            return unless limit.ordered? && other && other.id != limit.id

            raise ArgumentError, "ordered in sidekiq_limit of #{limit.owner} is true, as it is for its limit " \
                                 "#{other.name}; a job can keep the order of only one key"
          end

          def terms(limit)
            limit.size_block ? "a size for each key" : "#{limit.size}#{" in order" if limit.ordered?}"
          end

          def conflict(limit, other)
            if other.owner != limit.owner
              "which #{other.owner} limits to #{terms(other)} and not #{terms(limit)}" if terms(other) != terms(limit)
            elsif limit.key_origin != other.key_origin
              "as it is for another key of that class; give each a name of its own"
            end
          end

          def with_descendants(job_class) = [job_class, *job_class.subclasses.flat_map { with_descendants(_1) }]

          # Whether its name still means this class. It loads nothing to find out.
          def current?(job_class)
            found = job_class.name.to_s.split("::").reduce(Object) do |scope, part|
              break unless part.match?(/\A[[:upper:]]/) && scope.const_defined?(part, false)
              break if scope.autoload?(part, false)

              scope.const_get(part, false)
            end
            found.equal?(job_class)
          end
        end
      end
    end
  end
end
