-- A fetch in a process that uses no wait lists. Returns nil in a closed epoch, and else what each queue gave.
local args = arguments [[
  @only_declared_keys, STRIKES, working: key, epoch, token: number, room: number, budget: number, half: flag,
  queues: [{key: key, quota: number}]
]]
local fetching = require 'working_set/fetching'

if redis.call('HGET', args.working, 'epoch') ~= args.epoch then return false end

local reply = {}
for i = 1, #args.queues do
  local queue = args.queues[i]
  reply[i] = fetching.take_from(args, queue.key, queue.quota, queue.key:sub(#KEY.QUEUE_PREFIX + 1))
end
return reply
