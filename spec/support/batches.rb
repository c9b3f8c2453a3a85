# frozen_string_literal: true

# Runs workers and clients with spec/fixtures/batches.rb.
module Batches
  def worker(*, setup: "", **) = start_worker(*, setup: fixture("batches") + setup, **)

  def start_client(code, setup: "", **) = start_script(code, setup: fixture("batches") + setup, **)

  def client(...) = finish(start_client(...))

  # The block's code fills a batch that notes all its events. Returns its bid.
  def batch_of(pushes, **) = client("fill_batch { #{pushes} }.bid", **)

  def callbacks = ids("callback")

  # Waits for this callback, and returns all so far.
  def callbacks_until(last) = eventually { callbacks.then { _1 if _1.include?(last) } }

  def counts(bid) = client("Batch::Status.new(#{bid.inspect}).then { [_1.total, _1.pending, _1.failures] }")

  def keys_without_expiry = own_keys.grep(/batch/).select { redis.call("TTL", _1) == -1 }
end
