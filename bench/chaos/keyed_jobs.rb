# frozen_string_literal: true

require_relative "batch_jobs"
require_relative "jobs"

# The jobs of the chaos run that are ordered, snoozed or debounced, or whose batch is cancelled.
module ChaosRun
  class Snoozing < Plain
    def work = snooze_once(0.2) || super

    private

    def snooze_once(seconds, key: false)
      mark = File.join(ENV.fetch("SANDBOX"), "snoozed-#{@id}")
      return if File.exist?(mark)

      File.write(mark, "")
      raise Sidekiq::Oxide::Snooze.new(seconds, key:)
    end
  end

  # Some heads fail or snooze, so that the faults meet keys with a line.
  class Ordered < Snoozing
    sidekiq_limit concurrency: 1, ordered: true, key: ->(id) { id % ORDERED_KEYS }

    def work
      raise "on the first attempt" if (@id % 23).zero? && !retried

      snooze_once(1, key: @id.odd?) if (@id % 5).zero?
      finish_after(0.02)
    end
  end

  # Jobs with nearby ids edit the same document.
  class Editing < Plain
    def work
      3.times do |version|
        began = Time.now
        Indexing.perform_async("document-#{@id / 200}", version)
        Journal.record("edited", "document-#{@id / 200}", began)
        sleep 0.1
      end
      super
    end
  end

  class Indexing < Plain
    sidekiq_options debounce: 0.15, debounce_max: 1

    def self.sidekiq_unique_context(job) = job["args"].first

    def perform(document, _version)
      began = Time.now
      sleep 0.1
      Journal.record("indexed", document, began)
    end
  end

  # One job of each batch cannot end before the cancellation, unless a fault comes between.
  class Cancelling < Plain
    def work
      batch = Sidekiq::Oxide::Batch.new
      name = "cancelled-#{batch.bid}"
      %i[success finish].each { batch.on(_1, "ChaosRun::Callback#record", path: name, event: _1) }
      batch.jobs do
        3.times { Importing.perform_async(name) }
        Sidekiq::Oxide::Batch.new.jobs { Importing.perform_in(2, name) }
      end
      sleep 0.02
      Journal.record("cancelled", name) if batch.cancel
      super
    end
  end

  class Importing < Plain
    def perform(_name) = sleep(0.05)
  end
end
