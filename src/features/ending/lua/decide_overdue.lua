-- Ends the undecided jobs of processes that have died. Returns whether to call again.
local MOST = 20
local overdue = redis.call('ZRANGEBYSCORE', UNDECIDED, '-inf', whole(batch_now()), 'LIMIT', 0, MOST)
for _, payload in ipairs(overdue) do decide(payload) end
finish_batches()
return #overdue == MOST and 1 or 0
