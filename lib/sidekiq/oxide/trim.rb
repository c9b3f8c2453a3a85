# frozen_string_literal: true

require_relative "core/server_part"

module Sidekiq
  module Oxide
    # Has the crate give malloc's free pages back, for as long as a worker runs.
    class Trim < Core::ServerPart
      Configuration.define(:trim_memory, true, "true or false") { boolean(_1) }

      class << self
        # `refork_after` does best with one arena, and any thread that the app starts as it loads would open a second.
        def on_configure(settings) = (tune if wanted? && settings.refork_after)

        def on_require(settings)
          on_configure(settings)
        rescue ConfigurationError
          # Boot reports it, unless the app turns the gem off first.
        end

        def on_startup(_config) = (tune if wanted?)

        def before_fork
          return unless wanted?

          tune
          Native::Trimmer.pack
        end

        def server_part(server) = (new(server) if wanted?)

        private

        def settings = Core::Setup.configuration

        def tune = Native::Trimmer.tune(!settings.refork_after.nil?)

        # An embedded Sidekiq is a guest in a web server, whose requests a trim would delay.
        def wanted? = Sidekiq.server? && settings.enabled && settings.trim_memory
      end

      def start = @native = Native::Trimmer.start(@server.process)

      def summary = ("memory trimming" if @native)

      def stop = @native&.stop
    end
    private_constant :Trim
  end
end
