-- One process at a time classifies a queue's jobs, under a short claim. The jobs stay in their list until it commits.
local wait_lists = require 'limits/wait_lists'
local wait_state = require 'limits/wait_state'

local classifier = {}
classifier.CLAIM_KEY_SECONDS = 24 * 3600

-- A wait list takes several times the memory of a small job, and our scripts may write beyond `maxmemory`. So from this
-- share of it on, a queue gets only a few lists, and its other jobs stay unclassified until one of those is empty.
local CROWDED_FROM, LISTS_WHEN_CROWDED = 0.8, 500

local function is_crowded()
  -- A provider may forbid INFO.
  local memory = redis.pcall('INFO', 'memory')
  if type(memory) ~= 'string' then return false end
  local most = tonumber(memory:match('\nmaxmemory:(%d+)')) or 0
  return most > 0 and (tonumber(memory:match('\nused_memory:(%d+)')) or 0) > most * CROWDED_FROM
end

-- How many new wait lists the queue may have, up to `wanted`.
function classifier.room_for_lists(name, wanted)
  local room = LISTS_WHEN_CROWDED - redis.call('SCARD', wait_lists.lists_key(wait_state.open_queue(name)))
  return room < wanted and is_crowded() and math.max(room, 0) or wanted
end

-- Moves the first jobs to their wait lists: the one at `position` to `list_of(position)`.
function classifier.commit(name, count, list_of)
  local unclassified, claim_key = wait_state.unclassified_key(name), KEY.CLASSIFIER_PREFIX .. name
  local payloads, lists, by_list = redis.call('LRANGE', unclassified, -count, -1), {}, {}
  local wanted = redis.call('HEXISTS', claim_key, 'crowded') == 1 and LISTS_WHEN_CROWDED or count
  local room, moved = classifier.room_for_lists(name, wanted), 0
  local is_short = room < wanted
  for position = 1, #payloads do
    local list = list_of(position)
    if not by_list[list] then
      if is_short and redis.call('EXISTS', wait_lists.list_key(wait_state.open_queue(name), list)) == 0 then room = room - 1 end
      if room < 0 then break end
      lists[#lists + 1], by_list[list] = list, {}
    end
    table.insert(by_list[list], payloads[#payloads + 1 - position])
    moved = position
  end
  for _, list in ipairs(lists) do wait_lists.add(wait_state.open_queue(name), list, 'LPUSH', by_list[list]) end
  redis.call('LTRIM', unclassified, 0, -moved - 1)
  redis.call('DEL', claim_key)
  if is_short and redis.call('EXISTS', unclassified) == 1 then
    redis.call('HSET', claim_key, 'crowded', 1)
    redis.call('EXPIRE', claim_key, classifier.CLAIM_KEY_SECONDS)
  end
  wait_state.save()
end

return classifier
