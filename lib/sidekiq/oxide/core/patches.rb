# frozen_string_literal: true

require_relative "patches/client"
require_relative "patches/later_changes"
require_relative "patches/shortcuts"

module Sidekiq
  module Oxide
    module Core
      # The changes that the core makes to Sidekiq's classes, and the one gate on Sidekiq's version. A feature's own are
      # in its folder, and changes to other gems are in plugins/.
      module Patches
        CHAIN_METHODS = %i[invoke retrieve traverse].freeze

        class << self
          # In a worker at boot, and elsewhere at the first push, so that turning the gem off leaves the client as it
          # was.
          def install_in_client
            return if Sidekiq::Client < Client

            apply(Sidekiq::Client, Client)
            chain = Sidekiq.default_configuration.client_middleware
            apply_to_chain(chain, Shortcuts::ClientChain)
          end

          # Before Sidekiq builds its processors, each of which keeps the reloader.
          def replace_default_reloader(config)
            config[:reloader] = Shortcuts::NoReloader if config[:reloader].equal?(Config::DEFAULTS[:reloader])
          end

          # After every plugin has had its turn.
          def install_shortcuts(server_chains)
            return unless Compat.known_version?

            shortcuts.each { |owner, patch, names| apply(owner, patch, names) if shortcut?(owner, *names) }
            Shortcuts::InterruptMasks.replace_in(Sidekiq::Processor)
            apply(Config, Shortcuts::Settings, %i[[]]) if Compat.delegated?(Config, :[])
            server_chains.each do |chain|
              chain.prebuild if Shortcuts::ServerChain.serves?(chain) && apply_to_chain(chain, Shortcuts::ServerChain)
            end
          end

          # A patch of a class that apps inherit from must have no constants, as they would hide the app's own.
          def apply(owner, patch, replaced = [])
            return if owner < patch

            owner.prepend(patch)
            LaterChanges.watch(owner, patch, replaced)
          end

          private

          # False if the shortcut cannot be taken.
          def apply_to_chain(chain, shortcut)
            return false unless shortcut?(chain.class, *CHAIN_METHODS)

            chain.extend(shortcut)
            LaterChanges.watch(chain.class, shortcut, CHAIN_METHODS)
            true
          end

          # Each class, its shortcut, and the methods that the shortcut stands in for.
          def shortcuts
            [[Sidekiq::Processor, Shortcuts::Processor, %i[tid]],
             [Sidekiq::Processor::SharedWorkState, Shortcuts::WorkState, %i[set delete]],
             [Sidekiq::Processor::Counter, Shortcuts::Counter, %i[incr reset]],
             [Sidekiq::JobLogger, Shortcuts::JobLogger, %i[call]],
             [Metrics::ExecutionTracker, Shortcuts::ExecutionTracker, %i[track track_time]]]
          end

          # A shortcut would bypass a plugin's patch of the same method, or a change in a later Sidekiq.
          def shortcut?(owner, *names) = Compat.known_version? && Compat.stock?(owner, *names)
        end
      end
    end
  end
end
