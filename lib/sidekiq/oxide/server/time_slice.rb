# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Runs the native time slices for as long as a Server does, where this Ruby allows it.
    class TimeSlice
      # On 3.2 only the thread with the GVL can safely ask for an interrupt, and 3.3.0 sends it to the wrong thread.
      FIRST_RUBY = Gem::Version.new("3.3.1")

      # Words for the boot line; nil when the setting is off.
      attr_reader :summary

      def initialize(process, seconds)
        @summary = start(process, seconds) if seconds
      end

      def stop = @native&.stop

      private

      def start(process, seconds)
        return "no time slices (they need Ruby #{FIRST_RUBY}+)" if Gem::Version.new(RUBY_VERSION) < FIRST_RUBY

        @native = Native::TimeSlices.start(process, seconds.to_f)
        return "no time slices (other gems use all of Ruby's postponed jobs)" unless @native

        format("time slices (%g ms)", seconds * 1000)
      end
    end
    private_constant :TimeSlice
  end
end
