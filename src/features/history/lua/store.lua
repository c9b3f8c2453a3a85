-- The history's keys, and its count of the bytes in them. A script that changes any calls `save`.
--
-- An inbox's entries are numbered from the first that it ever had, and `taken` have left it.
local integer = require('store/values').integer

local store = {}
store.LANES = {'usual', 'failed'}
local FIELDS = {'room', 'fixed', 'usual', 'failed', 'forgotten', 'inbox:usual', 'inbox:failed', 'taken:usual', 'taken:failed',
  'missed'}
local LARGEST_SEGMENT, LARGEST_INBOX = 262144, 8388608
local MOST_DROPPED, READ_AT_ONCE, MOST_READ = 100, 16, 2048

local state, saved = {}, redis.pcall('HMGET', KEY.HISTORY, unpack(FIELDS))
for i, field in ipairs(FIELDS) do state[field] = tonumber(saved[i]) or 0 end
store.state = state

-- Redis spends more on an entry of a list than its length.
local function cost(entry)
  return math.ceil(#entry * 1.25) + 16
end
store.cost = cost

local function count(field, change)
  state[field] = state[field] + change
end

function store.bytes()
  return state.fixed + state.usual + state.failed + state.forgotten + state['inbox:usual'] + state['inbox:failed']
end

function store.segment_bytes()
  return math.max(math.min(state.room / 32, LARGEST_SEGMENT), 1024)
end

function store.is_due(lane)
  return state['inbox:' .. lane] >= store.segment_bytes()
end

-- Some jobs leave no record, not even their ids, so a look-up that finds nothing must say when that last happened.
function store.miss()
  state.missed = require('store/clock').ms()
end

function store.append(lane, lines)
  redis.call('RPUSH', KEY.HISTORY_INBOX_PREFIX .. lane, lines)
  count('inbox:' .. lane, cost(lines))
end

-- Returns the number after the last entry that it has read, and about a segment's worth of entries from `from` on.
function store.read(lane, from)
  local taken, entries, bytes = state['taken:' .. lane], {}, 0
  local first = math.max(from - taken, 0)
  repeat
    local start = first + #entries
    local page = redis.call('LRANGE', KEY.HISTORY_INBOX_PREFIX .. lane, integer(start), integer(start + READ_AT_ONCE - 1))
    for i = 1, #page do
      if bytes < LARGEST_SEGMENT then entries[#entries + 1], bytes = page[i], bytes + #page[i] end
    end
  until #page < READ_AT_ONCE or bytes >= LARGEST_SEGMENT or #entries >= MOST_READ
  return taken + first + #entries, entries
end

-- Removes the oldest entries of an inbox.
function store.take(lane, entries)
  local taken = redis.call('LPOP', KEY.HISTORY_INBOX_PREFIX .. lane, entries)
  -- Redis may have evicted the list.
  if not taken then state['inbox:' .. lane] = 0 end
  for _, entry in ipairs(taken or {}) do count('inbox:' .. lane, -cost(entry)) end
  count('taken:' .. lane, taken and #taken or 0)
end

-- The same for entries whose cost is known, which then need not pass through Lua again.
function store.take_unread(lane, entries, their_cost)
  redis.call('LTRIM', KEY.HISTORY_INBOX_PREFIX .. lane, entries, -1)
  count('inbox:' .. lane, -their_cost)
  count('taken:' .. lane, entries)
end

-- A segment's number, and what its body and its ids cost.
function store.parse(label)
  local number, body, ids = label:match('^(%d+) (%d+) (%d+)')
  return number, tonumber(body), tonumber(ids)
end

-- A segment that leaves a lane keeps its ids, until it leaves the shelf of the forgotten too.
local function drop_oldest(shelf)
  local label = redis.call('LPOP', KEY.HISTORY_SHELF_PREFIX .. shelf)
  if not label then return count(shelf, -state[shelf]) end
  local number, body, ids = store.parse(label)
  if shelf == 'forgotten' then
    redis.call('UNLINK', KEY.HISTORY_IDS_PREFIX .. number)
    return count(shelf, -ids)
  end
  redis.call('UNLINK', KEY.HISTORY_SEGMENT_PREFIX .. number)
  redis.call('RPUSH', KEY.HISTORY_SHELF_PREFIX .. 'forgotten', label)
  count(shelf, -body - ids)
  count('forgotten', ids)
end

-- Failures go last, but leave the others an eighth, so that the latest jobs can always be found.
local function shelf_to_drop_from()
  if store.bytes() <= state.room then return end
  if state.forgotten > state.room / 4 then return 'forgotten' end
  if state.usual > state.room / 8 then return 'usual' end
  for _, shelf in ipairs({'failed', 'usual', 'forgotten'}) do
    if state[shelf] > 0 then return shelf end
  end
end

-- Drops some of what does not fit.
function store.save()
  for _, lane in ipairs(store.LANES) do
    for _ = 1, MOST_DROPPED do
      if state['inbox:' .. lane] <= math.min(state.room / 4, LARGEST_INBOX) then break end
      store.take(lane, state.room == 0 and READ_AT_ONCE or 1)
      store.miss()
    end
  end
  for _ = 1, MOST_DROPPED do
    local shelf = shelf_to_drop_from()
    if not shelf then break end
    drop_oldest(shelf)
  end
  for i, field in ipairs(FIELDS) do
    if state[field] ~= tonumber(saved[i]) then
      saved[i] = integer(state[field])
      redis.call('HSET', KEY.HISTORY, field, saved[i])
    end
  end
end

return store
