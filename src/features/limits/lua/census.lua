-- Returns three lists: of queues with jobs that wait for a turn, of limits with jobs that wait for a slot, and of paused
-- classes with their held jobs. An item is a name, a count, and the stamps of a sample of the lists' first jobs.
-- A name can come more than once.
local args = arguments [[ WAITING_QUEUES ]]
local held = require 'limits/held'
local queue_census = require 'limits/queue_census'

local names, queues, limits = redis.call('SMEMBERS', KEY.WAITING_QUEUES), {}, {}
for _, name in ipairs(names) do
  local for_turn, stamps, of_limit = queue_census.of_wait_lists(name, math.ceil(queue_census.LISTS_SAMPLED / #names))
  for limit_name, limit in pairs(of_limit) do
    if limit.count > 0 then limits[#limits + 1] = {limit_name, limit.count, limit.stamps} end
  end
  queues[#queues + 1] = {name, for_turn, stamps}
end

local classes = {}
for class in pairs(held.pauses().classes) do classes[#classes + 1] = {class, 0, {}} end
for name, of_queue in pairs(held.pauses().by_queue) do
  for class in pairs(of_queue) do
    local stamps = {}
    local count = queue_census.of_held(class, name, stamps)
    if held.pauses().classes[class] then classes[#classes + 1] = {class, count, stamps} else queues[#queues + 1] = {name, count, stamps} end
  end
end
return {queues, limits, classes}
