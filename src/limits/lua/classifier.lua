-- One process at a time classifies a queue's jobs, under a short claim. The jobs stay in their list until it commits.
local name, claim = ARGV[1], ARGV[2]
rules_json = ARGV[3]
local unclassified, claim_key = unclassified_key(name), PREFIX .. 'classifier:' .. name

-- Moves the first jobs to their wait lists: the one at `position` to `list_of(position)`.
local function commit(count, list_of)
  local payloads, lists, by_list = redis.call('LRANGE', unclassified, -count, -1), {}, {}
  for position = 1, #payloads do
    local list = list_of(position)
    if not by_list[list] then lists[#lists + 1], by_list[list] = list, {} end
    table.insert(by_list[list], payloads[#payloads + 1 - position])
  end
  for _, list in ipairs(lists) do add_to_wait_list(open_queue(name), list, 'LPUSH', by_list[list]) end
  redis.call('LTRIM', unclassified, 0, -#payloads - 1)
  redis.call('DEL', claim_key)
  save_wait_state()
end
