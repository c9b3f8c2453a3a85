-- Applies the push in ARGV, and returns {lock, holder} for each lock that was refused.
local refusal = apply_push(1)
return refusal and redis.error_reply(refusal) or duplicates
