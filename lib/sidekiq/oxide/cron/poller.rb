# frozen_string_literal: true

require "digest"

require_relative "schedule_file"

module Sidekiq
  module Oxide
    module Cron
      # Pushes the occurrences that the core claims for this process.
      class Poller
        def initialize(config, entries)
          @config = config
          @entries = entries
          @failing = Set.new
        end

        def settings
          entries = @entries.map(&:settings)
          { version: Digest::SHA256.hexdigest(JSON.generate(entries))[0, 16], zone: Entry.default_zone, entries: }
        end

        def summary = "cron (#{@entries.size} #{@entries.one? ? "entry" : "entries"})"

        def start(worker)
          cron = worker.cron
          Service.new("cron") do
            cron.tick(Time.now.to_f).each do |index, occurrence|
              cron.record(index, occurrence, push(@entries[index]), Time.now.to_f)
            end
            cron.sleep(Time.now.to_f)
          end
        end

        private

        # A push is tried until it works, and its failure is reported once.
        def push(entry)
          @config[:reloader].call { entry.job.push }
          @failing.delete(entry)
          true
        rescue StandardError => e
          if @failing.add?(entry)
            Report.error(e, context: "Error pushing cron entry #{entry.name.inspect}, which is tried again")
          end
          false
        end
      end
    end
  end
end
