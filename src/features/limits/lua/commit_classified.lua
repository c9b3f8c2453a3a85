-- ARGV[4..] are the wait lists of the first jobs that were claimed. Returns whether more jobs are unclassified.
if #ARGV > 3 and redis.call('HGET', claim_key, 'claim') == claim then
  commit(#ARGV - 3, function(position) return ARGV[position + 3] end)
end
-- While every thread is busy, no fetch comes to divert the next jobs, and a quiet key behind them would go unseen.
if redis.call('LLEN', unclassified) < MOST_READ then divert(name, front_of_queue(name), 0) end
return redis.call('EXISTS', unclassified)
