# frozen_string_literal: true

require_relative "reliable_push/buffers"
require_relative "reliable_push/spool"

module Sidekiq
  module Oxide
    # The last step of a push: one that cannot reach Redis is handed to the crate, which sends it when Redis is back.
    module ReliablePush
      Configuration.define(:reliable_push, false, "true, false or a folder's path") do |value|
        boolean(value).nil? ? path(value) : boolean(value)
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

        # Every job has a class.
        def push_fields = @on ? %w[class] : []

        def on_push(push)
          buffer = buffers.for_pool(push.pool) if @on && push.sink.redis?
          push.sink = Spool.new(buffer, push.sink) if buffer
        end

        private

        def use(setting)
          @folder = (File.absolute_path(setting) if setting.is_a?(String))
          @on = setting != false
          # A client with a middleware chain of its own would never install the patch.
          Core::Patches.install_in_client if @on
          buffers.watch if @folder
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
