# frozen_string_literal: true

require_relative "../core/inheritance"

module Sidekiq
  module Oxide
    module Plugins
      # A pool's thread inherits from whoever happened to need a new thread, and then runs everyone's tasks. This gives
      # each task of concurrent-ruby's pools, which Rails and most gems use, what a thread of its own would have had.
      module ConcurrentRuby
        # For the base class of the pools, and so for futures and promises.
        module Pool
          def post(*, &task)
            return super unless task

            inherited = Core::Inheritance.current
            super { |*arguments| Core::Inheritance.with(inherited) { task.call(*arguments) } }
          end
        end

        # One long task hands on every scheduled one, whoever scheduled it.
        module Timer
          private

          def process_tasks = Core::Inheritance.none { super }
        end

        def self.install
          Core::Patches.apply(::Concurrent::RubyExecutorService, Pool) if defined?(::Concurrent::RubyExecutorService)
          Core::Patches.apply(::Concurrent::TimerSet, Timer) if defined?(::Concurrent::TimerSet)
        end
      end
    end
  end
end
