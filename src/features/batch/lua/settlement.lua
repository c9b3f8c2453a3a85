-- How a batch's job or callback has ended: an effect is "bid:jid" and a state.
local events = require 'batch/events'
local progress = require 'batch/progress'

local settlement = {}

function settlement.apply(_, effect)
  progress.note(effect.kind, effect.first, effect.second)
end

function settlement.finish(set)
  progress.finish()
  for _, queue in ipairs(events.filled_queues()) do table.insert(set.filled_queues, queue) end
end

return settlement
