local dead_set = {}

-- Keeps the dead set within Sidekiq's two limits, as each of Sidekiq's own burials does.
function dead_set.trim(since, last_rank)
  redis.call('ZREMRANGEBYSCORE', KEY.DEAD, '-inf', since)
  redis.call('ZREMRANGEBYRANK', KEY.DEAD, 0, last_rank)
end

return dead_set
