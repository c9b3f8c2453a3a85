-- Removes jobs from one of a queue's lists, and ends them. Returns 1 for each that was there.
-- They were read within `depth` of its head. One that a worker has taken since must not cost a walk of the whole list.
local args = arguments [[ queue, kind, list, depth: number, payloads: [text] ]]
local ending = require 'ending/ending'
local kind = require('queued/lists').KINDS[args.kind]

local PUSHED_SINCE = 5000
local key, removed = kind.key(args.queue, args.list), {}
for i, payload in ipairs(args.payloads) do
  local is_there = redis.call('LPOS', key, payload, 'MAXLEN', args.depth + PUSHED_SINCE)
  removed[i] = is_there and redis.call('LREM', key, 1, payload) or 0
  if is_there then
    kind.removed(args.queue, args.list)
    ending.end_job(payload, key)
  end
end
ending.finish()
return removed
