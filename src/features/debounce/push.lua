-- The usual push: one job with no ties. It does what guard.lua would, in a script that is a fraction of the size, since
-- Redis pays at each call for all that a script may require.
local args = arguments [[ @refused_when_full, mark, leeway: number, at, payload ]]
local replacing = require 'debounce/replacing'

local plan = replacing.plan(args.mark, args.at)
if not plan then return end
redis.call('ZADD', KEY.SCHEDULE, plan.score, args.payload)
replacing.carry_out(plan, args.payload, args.leeway)
if plan.twin then require('store/witnesses').tell(plan.twin, 'replaced', {twin = plan.jid}) end
