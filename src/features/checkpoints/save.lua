-- Replaces a running job's payload in its working set, so that whatever returns the job returns its progress with it.
-- A job that is not there has been recovered, and is another process's now.
local args = arguments [[ @only_declared_keys, working: key, token, strikes, queue, payload ]]

local field = args.token .. ':' .. args.strikes .. ':' .. args.queue
if redis.call('HEXISTS', args.working, field) == 1 then redis.call('HSET', args.working, field, args.payload) end
