# frozen_string_literal: true

require_relative "core/server_part"

module Sidekiq
  module Oxide
    # Has the crate follow the GVL for as long as a Server runs, and cut time slices if the app has asked for them.
    class TimeSlice < Core::ServerPart
      # On 3.2 only the thread with the GVL can safely ask for an interrupt, and 3.3.0 sends it to the wrong thread.
      FIRST_RUBY = Gem::Version.new("3.3.1")
      USUAL_SECONDS = 0.001

      Configuration.define(:time_slice, false, "true, false or seconds from 0.0005 to 0.1") do |value|
        # "1" is a second here, and too long, rather than a switch.
        switch = boolean(value) unless value.to_s == "1"
        switch.nil? ? seconds(0.0005..0.1, value) : switch && USUAL_SECONDS
      end

      def self.server_part(server) = new(server)

      def self.possible? = Gem::Version.new(RUBY_VERSION) >= FIRST_RUBY

      # Adding a GVL hook takes a lock, which a worker can inherit held by a thread that it does not have.
      def self.before_fork = (Native::TimeSlices.add_hooks if possible?)

      def start
        @seconds = Core::Setup.configuration.time_slice
        return unless TimeSlice.possible?

        @slices = Native::TimeSlices.start(@server.process, @seconds.to_f) if @seconds
        @native = @slices || Native::TimeSlices.start(@server.process, nil)
      end

      def summary
        return unless @seconds
        return format("time slices (%g ms)", @seconds * 1000) if @slices

        cause = TimeSlice.possible? ? "other gems use all of Ruby's postponed jobs" : "they need Ruby #{FIRST_RUBY}+"
        "no time slices (#{cause})"
      end

      def stop = @native&.stop
    end
    private_constant :TimeSlice
  end
end
