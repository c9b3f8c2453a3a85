# frozen_string_literal: true

require_relative "batch_tree"
require_relative "jobs"

# The batches of the chaos run. A worker fills them, so a fault can meet the fill too.
module ChaosRun
  class Filling < Plain
    def work
      batch = Sidekiq::Oxide::Batch.new
      fill(batch, BatchTree.root(batch.bid))
      Journal.record("filled", BatchTree.root(batch.bid))
      super
    end

    def fill(batch, path)
      %i[complete success finish].each { batch.on(_1, "ChaosRun::Callback#record", path:, event: _1) }
      batch.jobs do
        BatchTree.members(path)[..-2].each { Member.perform_async(_1) }
        BatchTree.children(path).each { fill(Sidekiq::Oxide::Batch.new, _1) }
      end
    end
  end

  class Member < Plain
    def work
      raise "on the first attempt" if @id.end_with?("#retried") && !retried

      add_one if @id.end_with?("#adding")
      finish_after(0.02)
    end

    def add_one
      added = @id.sub("#adding", "#added")
      batch.jobs { Member.perform_async(added) }
      Journal.record("added", added)
    rescue Sidekiq::Oxide::Batch::Immutable, Sidekiq::Oxide::Batch::NoSuchBatch
      # This is a late second run, or a failover has lost the batch.
    end
  end

  class Callback
    # A run after a crash has the same `enqueued_at`, and a callback that was queued again has another.
    def self.note_queued(job)
      options = job["args"].last
      stamp = job["enqueued_at"].then { _1.is_a?(Integer) ? _1 / 1000.0 : _1 }
      Journal.record("queued-#{options["event"]}", options["path"], stamp) unless job.key?("retry_count")
    end

    def record(_status, options) = Journal.record(options["event"], options["path"])
  end
end
