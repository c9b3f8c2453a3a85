# frozen_string_literal: true

require_relative "core/server_part"

module Sidekiq
  module Oxide
    # Has the crate give malloc's free pages back, for as long as a worker runs.
    class Trim < Core::ServerPart
      Configuration.define(:trim_memory, true, "true or false") { boolean(_1) }

      class << self
        def on_startup(_config) = (Native::Trimmer.tune if wanted?)

        def before_fork
          return unless wanted?

          Native::Trimmer.tune
          Native::Trimmer.pack
        end

        def server_part(server) = (new(server) if wanted?)

        private

        # An embedded Sidekiq is a guest in a web server, whose requests a trim would delay.
        def wanted? = Core::Setup.configuration.trim_memory && Sidekiq.server?
      end

      def start = @native = Native::Trimmer.start(@server.process)

      def summary = ("memory trimming" if @native)

      def stop = @native&.stop
    end
    private_constant :Trim
  end
end
