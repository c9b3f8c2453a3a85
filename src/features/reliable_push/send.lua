-- Writes a run of one segment's jobs. The key `count` counts the segment's jobs that Redis has, so none is written twice
-- after a lost reply, or by the process that takes over a file. `before` of the segment's jobs come before these.
-- Returns the places in the run of the duplicates, and of the jobs that were buried.
local args = arguments [[
  @refused_when_full, QUEUES, SCHEDULE, DEAD, other_keys: declared,
  count: key, life, before: number, jobs: [{writes: [{kind, target, value}]}]
]]
local once = require 'reliable_push/once'
local pushes = require 'push/pushes'

-- A replica or a full Redis refuses this first write, and with it the script.
redis.call('SET', args.count, redis.call('GET', args.count) or 0, 'EX', args.life)

local refusal, dropped, buried = once.write(pushes.writer(), args, true)
return refusal and redis.error_reply(refusal) or {dropped, buried}
