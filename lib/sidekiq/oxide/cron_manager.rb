# frozen_string_literal: true

require_relative "cron/added_entries"
require_relative "cron/control"
require_relative "cron/entry"
require_relative "cron/registry"
require_relative "cron/ruby_fields"

module Sidekiq
  module Oxide
    # Changes cron from Ruby. {Oxide.cron} gives one.
    class CronManager
      # @return [String, ActiveSupport::TimeZone, nil] the zone for the entries that this manager is given from now on
      attr_accessor :tz

      # Makes an entry part of this process's schedule. Call it before the worker boots, which checks the entry.
      #
      # @param line [String] a cron line
      # @param job [Class, String] a `Sidekiq::Job` or an Active Job, or its name
      # @param options [Hash] `name`, `args`, `queue`, `retry`, `tz` and the other keys of an entry in a file
      # @raise [ArgumentError] on a value that JSON cannot carry
      # @return [void]
      def register(line, job, options = {})
        place = caller_locations(1, 1).first
        Cron::Registry.register(fields(line, job, options), "#{place.path}:#{place.lineno}")
      end

      # Has this worker run the entries that {#add} stores, though it has no schedule of its own. Call it before boot.
      #
      # @return [void]
      def poll! = Cron::Registry.poll!

      # Stores an entry in Redis, in place of any that was added with this name. It lasts through deploys.
      #
      # @param name [String, Symbol]
      # @param (see #register)
      # @raise [ConfigurationError] if the entry is wrong, its name is taken, or it is past a limit
      # @return [Boolean] false if that very entry was there already
      def add(name, line, job, options = {}) = Cron::AddedEntries.add(name.to_s, fields(line, job, options))

      # Undoes {#add}, and drops the entry's runs that are not yet pushed.
      #
      # @param name [String, Symbol]
      # @return [Boolean] false if no such entry was added
      def remove(name) = Cron::AddedEntries.remove(name.to_s)

      # @return [Hash{String => Hash}] each added entry's `"cron"`, `"class"` and options, by its name
      def added = Cron::AddedEntries.all

      # Stops an entry on every poller, until {#enable}. That lasts through deploys.
      #
      # @param name [String, Symbol]
      # @raise [KeyError] if there is no such entry
      # @return [Boolean] false if it was disabled already
      def disable(name) = control(:disable, name) == :disabled

      # Undoes {#disable}, from the next occurrence on.
      #
      # @param name [String, Symbol]
      # @raise [KeyError] if there is no such entry
      # @raise [Error] if the entry's own `status` disables it
      # @return [Boolean] false if it was not disabled
      def enable(name)
        outcome = control(:enable, name)
        raise Error, "cron entry #{name.inspect} is disabled by its own status" if outcome == :disabled_by_file

        outcome == :enabled
      end

      # Leaves one run for the next poller that ticks.
      #
      # @param name [String, Symbol]
      # @raise [KeyError] if there is no such entry
      # @return [Boolean] false if a run is waiting already, or was asked for in the last 5 seconds
      def run(name) = control(:run, name) == :requested

      private

      def fields(line, job, options) = Cron::RubyFields.of(line, job, { tz: }.merge(options))

      def control(action, name)
        reply = Cron::Control.public_send(action, name.to_s)
        reply ? reply.outcome : raise(KeyError.new("there is no cron entry #{name.inspect}", key: name))
      end
    end
  end
end
