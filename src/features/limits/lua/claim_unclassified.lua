-- Returns the next jobs to classify, or nil if they cannot be had now.
local CLAIM_MS, BATCH = 1000, 500
-- A payload or a key block may kill or hang whoever classifies it. After this many claims without a commit, the jobs go
-- to the list '?'. Each is then classified on the thread that runs it, where a crash earns it a strike.
local MOST_FAILED_CLAIMS = 2

local ends, claims, crowded = unpack(redis.call('HMGET', claim_key, 'ends', 'claims', 'crowded'))
ends, claims = tonumber(ends) or 0, tonumber(claims) or 0
if now() < ends and ends <= now() + CLAIM_MS then return false end

-- The last commit had no room for a new list, so key blocks would run in vain for more jobs than have room now.
local most = crowded and room_for_lists(BATCH) or BATCH
if most == 0 then return false end

local payloads = {}
each_from_front(unclassified, function(payload)
  payloads[#payloads + 1] = payload
  return #payloads < most
end)
if #payloads == 0 then
  redis.call('DEL', claim_key)
elseif claims >= MOST_FAILED_CLAIMS then
  commit(#payloads, function() return '?' end)
  return false
else
  redis.call('HSET', claim_key, 'claim', claim, 'ends', integer(now() + CLAIM_MS), 'claims', claims + 1)
  redis.call('EXPIRE', claim_key, CLAIM_KEY_SECONDS)
end
return payloads
