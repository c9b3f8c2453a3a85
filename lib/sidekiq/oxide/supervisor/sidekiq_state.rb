# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Supervisor
      # Sidekiq as it was before a worker started it. Sidekiq boots once: it drops the `:startup` hooks as it runs them,
      # and then freezes its config. A template puts that back, so that its workers can boot as any other does.
      class SidekiqState
        def initialize(config)
          @config = config
          @variables = [[config, %i[@options @directory @capsules]],
                        *config.capsules.values.map { [_1, _1.instance_variables] }].to_h do |owner, names|
            [owner, names.to_h { [_1, copy(owner.instance_variable_get(_1))] }]
          end
          @before_boot = hook_lists.map(&:dup)
          @removed = handler_lists.map { [] }
        end

        # A handler that this boot has not added again came from code that runs once, as in a `require`, and returns.
        # A lifecycle hook does not, since it may belong to something that only the earlier worker had started.
        def note_boot
          handler_lists.zip(@removed) do |list, removed|
            list.concat(removed.reject { |handler| list.any? { origin(_1) == origin(handler) } })
          end
          @after_boot = hook_lists.map(&:dup)
        end

        # What the boot added to a list goes, since the next boot adds it again. What came later, as with a class that a
        # job has loaded, stays.
        def restore
          handlers = handler_lists.map(&:dup)
          hook_lists.zip(@before_boot, @after_boot) { |list, before, after| list.replace(before | (list - after)) }
          @removed = handlers.zip(handler_lists).map { |all, kept| all - kept }
          @variables.each { |owner, values| restore_variables(owner, values) }
          [Processor::PROCESSED, Processor::FAILURE].each(&:reset)
        end

        private

        def hook_lists = [*@config[:lifecycle_events].values, *handler_lists]

        def handler_lists
          [@config.error_handlers, @config.death_handlers, *Core::Features.call(:hook_lists).flatten(1)]
        end

        def origin(handler) = handler.respond_to?(:source_location) ? handler.source_location : handler.class

        def copy(value) = value.is_a?(Hash) ? value.dup : value

        # A capsule makes its fetcher, its pool and its copies of the middleware at their first use.
        def restore_variables(owner, values)
          (owner.instance_variables - values.keys).each { owner.instance_variable_set(_1, nil) } unless owner == @config
          values.each { |name, value| owner.instance_variable_set(name, copy(value)) }
        end
      end
    end
  end
end
