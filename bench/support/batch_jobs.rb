# frozen_string_literal: true

# The jobs of the rows on batches.

# This gem's batches, or the sidekiq-batch gem's.
def new_batch(callback_name)
  batch = defined?(Sidekiq::Batch) ? Sidekiq::Batch.new : Sidekiq::Oxide::Batch.new
  batch.tap { _1.on(:success, Succeeded, "name" => callback_name) }
end

class Succeeded
  def on_success(_status, options) = note("succeeded", options["name"])
end

# Keeps the time of its end in memory, so that no write comes between that and the callback.
class Ending < Noop
  ENDS = Queue.new

  def perform = ENDS << realtime

  def on_success(*) = Timed::DELAYS << (realtime - ENDS.pop)
end
