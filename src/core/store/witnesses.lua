-- Tells the features of what happens to a job outside a worker, such as its recovery. `detail` is a table, or nil.
local witnesses = {}
local listening

function witnesses.are_listening()
  if not listening then
    listening = {}
    for _, name in ipairs(registered 'witnesses') do
      if require(name).is_listening() then listening[#listening + 1] = require(name) end
    end
  end
  return #listening > 0
end

-- Returns whether any of them has done some work for it.
function witnesses.tell(payload, outcome, detail)
  if not witnesses.are_listening() then return false end
  for _, witness in ipairs(listening) do witness.note(payload, outcome, detail) end
  return true
end

-- For jobs that go without a word of each.
function witnesses.tell_of_untold()
  if not witnesses.are_listening() then return end
  for _, witness in ipairs(listening) do witness.note_untold() end
end

return witnesses
