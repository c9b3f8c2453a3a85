-- One step of a search for the jobs whose text has one of each group's `needles`. Returns what `places.walk` does, and for
-- each such job the number of places before its own, its payload and its mark.
local args = arguments [[ cursor, page_size: number, places: [{kind, name, queue?}], groups: [{needles: [text]}] ]]
local places = require 'queued/places'

local function has_any(payload, needles)
  for i = 1, #needles do
    if payload:find(needles[i], 1, true) then return true end
  end
end

local found = {}
local finished, cursor, page_size = places.walk(args, function(place, payload, mark)
  for i = 1, #args.groups do
    if not has_any(payload, args.groups[i].needles) then return end
  end
  found[#found + 1] = {place, payload, mark}
end)
return {finished, cursor, page_size, found}
