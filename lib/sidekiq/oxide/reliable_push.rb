# frozen_string_literal: true

require_relative "reliable_push/buffers"
require_relative "reliable_push/outage"

module Sidekiq
  module Oxide
    # The last step of a push: one that cannot reach Redis is handed to the core, which sends it when Redis is back.
    module ReliablePush
      # Stands in for the pipeline while a push is recorded. Only a plugin's own commands get this far.
      module NoPipeline
        def self.method_missing(*) = throw(:needs_redis)

        def self.respond_to_missing?(*) = false
      end

      class << self
        # Nil unless jobs are kept on disk.
        attr_reader :folder

        def on_require(settings) = (use(settings.reliable_push) unless settings.switch(:enabled) == false)

        def on_configure(settings)
          setting = settings.enabled && settings.reliable_push
          prepare_folder(setting) if setting.is_a?(String)
          use(setting)
        end

        def on_process(process) = Core::Instance.current.state_of(self)&.show_in(process)

        def buffers = Core::Instance.current.state_of(self) { Buffers.new }

        # A recorded push is written by whoever records it, and a test's is never written.
        def covers?(pool) = @on && !Core::PushRecording.active?(pool) && !Core::Setup.testing?

        # The block is Sidekiq's own push. `write` makes the same commands on the pipeline that it is given.
        def call(pool, write)
          buffer = buffers.for_pool(pool)
          return yield unless buffer
          return true if buffer.takes_pushes? && keep(buffer, pool, write)

          begin
            yield
          rescue *REDIS_ERRORS => e
            (Outage.shown_by?(e) && keep(buffer, pool, write)) || raise
          end
        end

        private

        def use(setting)
          @folder = (File.absolute_path(setting) if setting.is_a?(String))
          @on = setting != false
          # A client with a middleware chain of its own would never install the patch.
          Core::Patches.install_in_client if @on
          buffers.watch if @folder
        end

        # False for a push that cannot be put off.
        def keep(buffer, pool, write)
          execution = Core::Execution.current&.fetched_execution unless buffer.folder
          # Another gem's fetcher acknowledges its job without asking us.
          return false if execution && !execution.own_fetch?

          writes = catch(:needs_redis) { Core::PushRecording.record(pool) { write.call(NoPipeline) } }
          return false unless writes

          mark = buffers.keep(buffer, writes) or return false
          execution&.note_kept_push(buffer, mark)
          true
        end

        def prepare_folder(folder)
          require "fileutils"
          FileUtils.mkdir_p(folder, mode: 0o700) unless File.directory?(folder)
          raise Errno::EACCES, folder unless File.writable?(folder)
        rescue SystemCallError => e
          raise ConfigurationError, "sidekiq-oxide: reliable_push cannot keep jobs in #{folder}: #{e.message}"
        end
      end
    end
    private_constant :ReliablePush
  end
end
