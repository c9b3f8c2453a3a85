-- Applies the push in ARGV, and returns {jid, the holder's jid} for each duplicate that was dropped.
local refusal = apply_push(1)
return refusal and redis.error_reply(refusal) or duplicates
