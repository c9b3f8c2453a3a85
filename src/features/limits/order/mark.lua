-- A job with an ordered key is marked as it joins that key's line: its field `oxide_order` has its id, what its death
-- does to the key, the wait list from which it will run, and its line. The id lasts through retries and successors.
local mark = {}
local FIELD = '"oxide_order":"'

-- Nil for a text that is no mark.
function mark.parse(text)
  local id, on_death, list, line = text:match('^(%S+) (%l+) (%S+) (~.*)')
  -- Lua would otherwise rebuild the table when its callers add to it.
  return id and {id = id, on_death = on_death, list = list, line = line, payload = nil}
end

-- An argument may be another job with its mark. The job's own comes after its arguments.
function mark.of(payload)
  local _, last = payload:find(FIELD, 1, true)
  local at = last
  while at do last, _, at = at, payload:find(FIELD, at, true) end
  return last and mark.parse(payload:sub(last + 1, (payload:find('"', last + 1, true) or 0) - 1))
end

-- The payload with this mark, in place of any earlier one of that job.
function mark.write(payload, text, id)
  local first = payload:find(FIELD .. id .. ' ', 1, true)
  if first then return payload:sub(1, first - 1) .. FIELD .. text .. payload:sub((payload:find('"', first + #FIELD, true))) end
  return (payload:byte(-1) == 125 and payload:sub(1, -2) or payload:match('^(.*)}')) .. ',' .. FIELD .. text .. '"}'
end

return mark
