# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Keeps one of our patches from breaking code that redefines the same method afterwards, as it can on stock.
        class LaterChanges < Module
          # `replaced` names the methods that the patch stands in for, and so never calls.
          def self.watch(owner, patch, replaced = [])
            (owner.singleton_class? ? owner : owner.singleton_class).prepend(new(owner, patch, replaced))
          end

          def initialize(owner, patch, replaced)
            super()
            @owner = owner
            @patch = patch
            @replaced = replaced
            changes = self
            # Ruby tells a class of its new class methods, and not its singleton class.
            told = owner.singleton_class? ? owner.attached_object : owner
            define_method(owner.singleton_class? ? :singleton_method_added : :method_added) do |name|
              super(name)
              changes.adapt_to(name) if equal?(told)
            end
          end

          def adapt_to(name)
            unwrap_alias(name)
            return unless @replaced.include?(name)

            (@replaced & @patch.instance_methods(false)).each { |shortcut| @patch.remove_method(shortcut) }
          end

          private

          # An alias chain keeps the old method under a new name, and calls that from its replacement. But Ruby aliases
          # our prepended method, whose `super` is then the replacement, so the two would call each other without end.
          # The alias gets the method beneath ours instead.
          def unwrap_alias(name)
            added = @owner.instance_method(name)
            return if added.original_name == name || !Compat.defines?(@patch, added.original_name)

            ours = Compat.definitions(@owner, added.original_name).find { |method| method.owner == @patch }
            beneath = ours.super_method if ours&.source_location == added.source_location
            @owner.define_method(name, beneath) if beneath
          end
        end
      end
    end
  end
end
