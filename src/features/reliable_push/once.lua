-- Writes stored jobs, each once however often they are sent.
local pushes = require 'push/pushes'

local once = {}

-- The jobs of a `run` belong to a longer list, in which `before` come before them. The key `count` counts that list's
-- jobs that Redis has, and lasts for `life` seconds. Returns Redis's error if it refused a job, and the places in the
-- run of the duplicates and of the jobs that were buried.
function once.write(writer, run, is_late)
  local sent, dropped, buried = tonumber(redis.call('GET', run.count)) or 0, {}, {}
  for i = math.max(sent - run.before, 0) + 1, #run.jobs do
    local writes, known_duplicates = run.jobs[i].writes, #writer.duplicates
    local refusal = pushes.apply(writer, writes, is_late)
    -- A queue's key of another type would stop every later job for good.
    if refusal and refusal:find('WRONGTYPE', 1, true) then
      refusal = pushes.apply(writer, {{kind = KEY.DEAD, target = redis.call('TIME')[1], value = writes[#writes].value}})
      if not refusal then buried[#buried + 1] = i - 1 end
    end
    if refusal then return refusal, dropped, buried end
    if #writer.duplicates > known_duplicates then dropped[#dropped + 1] = i - 1 end
    redis.call('SET', run.count, run.before + i, 'EX', run.life)
  end
  return nil, dropped, buried
end

return once
