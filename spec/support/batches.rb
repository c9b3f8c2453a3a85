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

  # The keys of batches and fills that neither Redis nor a worker would ever remove.
  def keys_without_expiry
    lasting, *indexed = redis.call("EVAL", <<~LUA, 0)
      local lasting = {}
      for _, key in ipairs(redis.call('KEYS', 'oxide:v1:batch*:*')) do lasting[#lasting + 1] = redis.call('TTL', key) == -1 and key or nil end
      return {lasting, redis.call('ZRANGE', 'oxide:v1:batches:expiries', 0, -1), redis.call('ZRANGE', 'oxide:v1:batch-fills', 0, -1)}
    LUA
    lasting.grep(/:batch(-fill)?:/).reject { |key| indexed.flatten.include?(key.split(":")[3]) }
  end
end
