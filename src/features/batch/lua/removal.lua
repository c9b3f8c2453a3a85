local function remove_batch(bid)
  for _, ending in ipairs(BATCH_KEY_ENDINGS) do redis.call('UNLINK', batch_key(bid, ending)) end
  for _, index in ipairs({BATCH_INDEX, DEAD_BATCH_INDEX, BATCH_EXPIRIES, OVERDUE_BATCHES}) do redis.call('ZREM', index, bid) end
end
