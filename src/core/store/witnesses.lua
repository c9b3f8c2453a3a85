-- Tells the features of what happens to a job outside a worker, such as its recovery. `detail` is a table, or nil.
local witnesses = {}

-- Returns whether any of them has done some work for it.
function witnesses.tell(payload, outcome, detail)
  local has_worked = false
  for _, name in ipairs(registered 'witnesses') do has_worked = require(name).note(payload, outcome, detail) or has_worked end
  return has_worked
end

return witnesses
