-- Everywhere that a job can be: a process's working set, a sorted set, or one of a queue's lists. A place has a `kind`, a
-- `name` and, for a list, a `queue`. Ruby's `Places` lists them.
local lists = require 'queued/lists'
local integer = require('store/values').integer

local places = {}
local MOST_READ, MOST_BYTES_READ = 2000, 1048576

-- The places that are no list of a queue have a command that scans them.
local KINDS = {
  working = {scan = 'HSCAN', key = function(_, owner) return KEY.WORKING_PREFIX .. owner end},
  set = {scan = 'ZSCAN', key = function(_, name) return name end},
}
for name, kind in pairs(lists.KINDS) do KINDS[name] = kind end

function places.key(place)
  return KINDS[place.kind].key(place.queue or '', place.name)
end

-- Returns payloads, their marks, and the cursor after them, which is '0' at the end. A key of another type has no jobs.
local function read_page(place, cursor, page_size)
  local scan, marks = KINDS[place.kind].scan, {}
  if not scan then
    -- From the back, so that neither a push nor a fetch moves a job to where the search has been.
    local payloads = redis.pcall('LRANGE', places.key(place), cursor, integer(cursor + page_size - 1))
    return payloads, marks, #payloads < page_size and '0' or integer(cursor + page_size)
  end
  local reply, payloads = redis.pcall(scan, places.key(place), cursor, 'COUNT', page_size), {}
  for i = 1, #(reply[2] or {}), 2 do
    local payload, mark = reply[2][i], reply[2][i + 1]
    if scan == 'HSCAN' then payload, mark = mark, payload end
    if scan == 'ZSCAN' or mark:find('^%d') then payloads[#payloads + 1], marks[#marks + 1] = payload, mark end
  end
  return payloads, marks, reply[1] or '0'
end

-- One step of a search of `args.places`. In the first, it goes on from `args.cursor`, and reads `args.page_size` jobs.
--
-- `visit` gets the number of places before the job's, its payload, and its mark: its field in a working set, its score,
-- or its index in a list. It returns true to stop. This returns how many places it has finished, and the cursor and page
-- size for the next step.
function places.walk(args, visit)
  local finished, cursor, page_size, read, bytes = 0, args.cursor, args.page_size, 0, 0
  while finished < #args.places and read < MOST_READ / 2 and bytes < MOST_BYTES_READ / 2 do
    local largest, payloads, marks, next_cursor = 1, read_page(args.places[finished + 1], cursor, page_size)
    for i, payload in ipairs(payloads) do
      if visit(finished, payload, marks[i] or cursor + i - 1) then return finished, '0', 1 end
      bytes, largest = bytes + #payload, math.max(largest, #payload)
    end
    read, cursor = read + #payloads + 1, next_cursor
    -- The payloads so far show how many of their size fit.
    page_size = cursor == '0' and 1 or math.min(page_size * 8, MOST_READ, math.ceil(MOST_BYTES_READ / largest))
    if cursor == '0' then finished = finished + 1 end
  end
  return finished, cursor, page_size
end

return places
