local working_set = require 'working_set/working_set'

local give_back = {}

-- Puts a job in its queue, with `push` (RPUSH is the front) and so many more strikes, unless a feature has another place
-- for it. Returns Redis's error if that refuses it. The caller removes the field.
function give_back.job(set, job, payload, push, new_strikes)
  local _, strikes, queue = working_set.parse(job.field)
  local is_placed, refusal
  for _, feature in ipairs(set.departures) do
    if not is_placed then is_placed, refusal = feature.put_back(set, job, queue, payload, push) end
  end
  if not is_placed then refusal = require('store/values').refusal(redis.pcall(push, KEY.QUEUE_PREFIX .. queue, payload)) end
  if refusal then return refusal end
  if strikes + new_strikes > 0 then require('working_set/strikes').remember(payload, strikes + new_strikes) end
end

return give_back
