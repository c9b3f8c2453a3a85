-- Applies a push, and returns {jid, the jid of the lock's owner} for each duplicate that was dropped.
local args = arguments [[ @refused_when_full, writes: [{kind, target, value}] ]]
local pushes = require 'push/pushes'

local writer = pushes.writer()
local refusal = pushes.apply(writer, args.writes)
return refusal and redis.error_reply(refusal) or writer.duplicates
