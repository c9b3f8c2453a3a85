-- The usual push: one job with no ties. It does what guard.lua would, in a script that is a fraction of the size, since
-- Redis pays at each call for all that a script may require. Returns 0 for a push that it leaves to guard.lua.
local args = arguments [[ @refused_when_full, mark, leeway: number, at, payload ]]
local replacing = require 'debounce/replacing'

local plan = replacing.plan(args.mark, args.at)
if not plan then return 1 end
-- A worker may have given the twin ties.
if plan.was_fetched then return 0 end
redis.call('ZADD', KEY.SCHEDULE, plan.score, args.payload)
replacing.carry_out(plan, args.payload, args.leeway)
if plan.twin then require('store/witnesses').tell(plan.twin, 'replaced', {twin = plan.jid}) end
return 1
