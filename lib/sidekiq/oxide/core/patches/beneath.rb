# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      module Patches
        # Puts a patch directly over Sidekiq's own methods, and so beneath every other gem's patch of them, whichever
        # was loaded first. Such a patch can do without `super`, and hides none of theirs.
        #
        # An included module comes after the class's own methods. So those move into a module behind the patch.
        class Beneath < Module
          def self.apply(owner, patch)
            return if owner < patch

            owner.include(patch, new(owner, patch))
          end

          def initialize(owner, patch)
            super()
            @owner = owner
            stock_methods.each do |name, stock|
              original = stock.original_name
              next unless Compat.defines?(patch, original)

              forward(self, original, stock) unless Compat.defines?(self, original)
              owner.remove_method(name)
              # An alias is Sidekiq's own, or the way in which an alias chain calls on.
              forward(owner, name, patch.instance_method(original)) unless name == original
            end
          end

          private

          def stock_methods
            names = @owner.instance_methods(false) + @owner.private_instance_methods(false)
            own = names.to_h { |name| [name, Compat.definitions(@owner, name).find { _1.owner == @owner }] }
            own.select { |_name, method| method && Compat.sidekiqs_own?(method) }
          end

          def forward(target, name, method)
            target.define_method(name) { |*arguments, &block| method.bind_call(self, *arguments, &block) }
          end
        end
      end
    end
  end
end
