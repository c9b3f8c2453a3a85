# frozen_string_literal: true

require_relative "buffer"
require_relative "destination"
require_relative "orphans"
require_relative "../core/service"

module Sidekiq
  module Oxide
    module ReliablePush
      # A process's buffers, one for each Redis, with the thread that looks after them and their last chance at exit.
      class Buffers
        ROUND = 1
        # Seconds that an exit waits for Redis. Jobs on disk are safe, and are only given a moment.
        EXIT_WAIT = 3
        EXIT_WAIT_ON_DISK = 1

        def initialize
          @native = Native::ReliablePush.new
          @lock = ::Monitor.new
          @pid = ::Process.pid
          @buffers = []
          @by_pool = ObjectSpace::WeakMap.new
          @orphans = Orphans.new
        end

        def show_in(process) = @native.show_in(process)

        # False for a pool whose Redis the crate cannot use. A pool is read at its first push, and not at its first
        # failure, since by then it may have no connection to spare.
        def for_pool(pool)
          buffer = @by_pool[pool]
          buffer.nil? ? @by_pool[pool] = buffer_for(Destination.new(pool)) : buffer
        rescue Error => e
          Core::Report.warn("reliable_push does not cover a Redis pool: #{e.message}")
          @by_pool[pool] = false
        end

        # Returns the mark for `Buffer#await_sent`, or nil if the job would be lost without a word.
        def keep(buffer, writes)
          return if too_late?(buffer)

          start(buffer) unless buffer.open? && @watcher
          mark = buffer.keep(writes)
          mark unless too_late?(buffer)
        end

        # A push in one of the app's own exit hooks comes here again, and Ruby runs a hook that another has added.
        def watch
          @lock.synchronize do
            next if @watcher

            @exit_hook ||= at_exit { finish if @pid == ::Process.pid }
            # A thread inherits its creator's interrupt mask, under which it could not be ended at exit.
            @watcher = Core::Service.new("push") { Thread.handle_interrupt(Object => :immediate) { look_after } }
          end
        end

        # Ends every thread, so that a supervisor can fork.
        def suspend
          @watcher&.tap(&:stop)&.join
          @watcher = nil
          opened.each(&:suspend)
        end

        # With nothing to send they stay ended, which leaves dead processes' files to the workers.
        def resume = (watch if opened.map(&:resume).any?)

        private

        def buffer_for(destination)
          # Settings that the crate cannot honour are named now, and not in the middle of an outage.
          destination.settings.dump
          buffer = @lock.synchronize do
            @buffers.each { _1.follow(destination) }
            @buffers.find { destination.named?(_1.name) } || add(destination)
          end
          # What a dead process has left goes before this one's first push.
          buffer.tap { start(buffer) if buffer.folder }
        end

        def add(destination, name = nil) = Buffer.new(destination, ReliablePush.folder, name).tap { @buffers += [_1] }

        def start(buffer)
          show_in(Core::Instance.current.process)
          watch
          @lock.synchronize { buffer.open(@native) }
        end

        # Once the lost jobs are named, only an exit hook is sure to have its own named too.
        def too_late?(buffer) = @finished && !buffer.folder && Thread.current != Thread.main

        def opened = @buffers.select(&:open?)

        def look_after
          # Or Puma would warn of this thread before it forks.
          Thread.current.thread_variable_set(:fork_safe, true)
          Core::Report.events(@native, ROUND)
          opened.select(&:refusal).each(&:renew_login)
          adopt_orphans
        end

        def adopt_orphans
          @lock.synchronize { @orphans.follow_settings(@buffers) }
          @orphans.each_subfolder(@buffers) do |name, destination|
            start(@lock.synchronize { @buffers.find { _1.name == name } || add(destination, name) })
          end
        end

        def finish
          @watcher&.tap(&:stop)&.join
          adopt_orphans
          began = Core::Clock.monotonic
          opened.each do |buffer|
            buffer.await_sent(nil, began + (buffer.folder ? EXIT_WAIT_ON_DISK : EXIT_WAIT) - Core::Clock.monotonic)
          end
        ensure
          @finished = true
          # A second signal cuts the wait short, and the jobs are still to be named.
          Core::Report.events(@native)
          opened.each(&:log_unsent)
          @watcher = @exit_hook = nil
        end
      end
    end
  end
end
