-- A debounced job among the writes of any push. The guard's `target` is the job's mark, and its `value` the leeway.
local ending = require 'ending/ending'
local replacing = require 'debounce/replacing'

local guard = {}

function guard.admit(own, is_late, write)
  own.plan = replacing.plan(own.target, write.target)
  if not own.plan then return false end
  -- Hosts' clocks differ, so only a push that was held up goes by them.
  if is_late and own.plan.later then return false, ending.replace(write.value, own.plan.later) end
  write.target = own.plan.score
  return true
end

function guard.written(own, write)
  replacing.carry_out(own.plan, write.value, own.value)
  if own.plan.twin then ending.replace(own.plan.twin, own.plan.jid) end
end

return guard
