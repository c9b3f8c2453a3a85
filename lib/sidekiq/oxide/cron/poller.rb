# frozen_string_literal: true

require "digest"

require_relative "schedule"

module Sidekiq
  module Oxide
    module Cron
      # Pushes the occurrences that the crate claims for this process.
      class Poller
        # Each of these is nil if there is nothing to poll.
        def self.of_worker(config) = Schedule.of_worker(config).then { new(config, _1) if _1.poll? }

        def self.of_monitor(config) = Schedule.of_monitor.then { new(config, _1, monitor: true) if _1.poll? }

        def initialize(config, schedule, monitor: false)
          @config = config
          @schedule = schedule
          @entries = schedule.entries
          @monitor = monitor
          @failing = Set.new
          @unregistered = Set.new
        end

        def settings
          entries = @entries.map(&:settings)
          digest = Digest::SHA256.hexdigest(JSON.generate(entries))[0, 16]
          path = Core::Setup.configuration.cron_file&.to_s
          { digest:, path:, zone: @schedule.zone, entries:, classes:, monitor: @monitor }
        end

        def summary = "cron (#{@entries.size} #{@entries.one? ? "entry" : "entries"})"

        def start(worker)
          @schedule.warnings.each { |warning| Core::Report.warn(warning) }
          cron = worker.cron
          Core::Service.new(:cron) do
            cron.tick.each { |index, occurrence| run(index, occurrence, cron) }
            cron.sleep
          end
        end

        private

        def classes
          registrations = @entries.select(&:enabled?).to_h { |entry| [entry.job.class_name, entry.job.registration] }
          registrations.compact.transform_values { |registration| JSON.generate(registration) }
        end

        def registration(name, cron)
          json = cron.registered_class(name)
          return JSON.parse(json) if json

          if @unregistered.add?(name)
            Core::Report.warn("No worker has registered #{name}, so cron pushes it without its class's options")
          end
          nil
        end

        # A push is tried until it works, and its failure is reported once.
        def run(index, occurrence, cron)
          name, added = @entries[index]&.name || cron.added_entry(index)
          writes = push(added ? added_job(name, added) : @entries[index].job, occurrence, cron)
        rescue Exception => e # rubocop:disable Lint/RescueException -- One entry must not hold up the others.
          report(name, e)
          cron.record_error(index, occurrence, "#{e.class}: #{e.message}")
        else
          @failing.delete(name)
          cron.record(index, occurrence, writes)
        end

        def report(name, error)
          return unless @failing.add?(name)

          # An added entry may be removed while it fails.
          @failing.delete(@failing.first) if @failing.size > 2 * Entry::MOST_ENTRIES
          Core::Report.error(error, context: "Error pushing cron entry #{name.inspect}, which is tried again")
        end

        # The process that added it may have a class that this one lacks.
        def added_job(name, fields)
          fields = Encryption::CronEntry.to_push(JSON.parse(fields), name, sees_classes: !@monitor)
          job = Entry.new(fields, name, sees_classes: !@monitor).job
          job.tap { @config[:reloader].call { job.check } }
        end

        # Returns what the crate is to write, or nil if the app stopped the job. One for another Redis has an id, and
        # leaves nothing to write.
        def push(job, occurrence, cron)
          registered = registration(job.class_name, cron) if @monitor
          id = nil
          writes = Core::Push::Recording.record(@config.redis_pool) do
            @config[:reloader].call { id = job.push(registered, due: occurrence) }
          end
          writes if id || writes.any?
        end
      end
    end
  end
end
