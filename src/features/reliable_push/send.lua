-- Writes a run of one segment's jobs. The key `count` counts the segment's jobs that Redis has, so none is written twice
-- after a lost reply, or by the process that takes over a file. `before` of the segment's jobs come before these.
-- Returns the places in the run of the duplicates, and of the jobs that were buried.
local args = arguments [[
  @refused_when_full, QUEUES, SCHEDULE, DEAD, other_keys: declared,
  count: key, life, before: number, jobs: [{writes: [{kind, target, value}]}]
]]
local pushes = require 'push/pushes'

local sent = tonumber(redis.call('GET', args.count)) or 0
local writer, dropped, buried = pushes.writer(), {}, {}

-- A replica or a full Redis refuses this first write, and with it the script.
redis.call('SET', args.count, sent, 'EX', args.life)

for i = math.max(sent - args.before, 0) + 1, #args.jobs do
  local writes, known_duplicates = args.jobs[i].writes, #writer.duplicates
  local refusal = pushes.apply(writer, writes, true)
  -- A queue's key of another type would stop every later job for good.
  if refusal and refusal:find('WRONGTYPE', 1, true) then
    refusal = pushes.apply(writer, {{kind = KEY.DEAD, target = redis.call('TIME')[1], value = writes[#writes].value}})
    buried[#buried + 1] = i - 1
  end
  if refusal then return redis.error_reply(refusal) end
  if #writer.duplicates > known_duplicates then dropped[#dropped + 1] = i - 1 end
  redis.call('SET', args.count, args.before + i, 'EX', args.life)
end
return {dropped, buried}
