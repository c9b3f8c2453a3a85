-- Keeps the dead set within Sidekiq's two limits, as each of Sidekiq's own burials does.
local function trim_dead_set(dead, since, last_rank)
  redis.call('ZREMRANGEBYSCORE', dead, '-inf', since)
  redis.call('ZREMRANGEBYRANK', dead, 0, last_rank)
end
