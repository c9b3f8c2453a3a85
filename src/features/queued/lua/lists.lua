-- Every kind of list in which a job of a queue can wait. A kind may have several lists, each with a name: a wait list's
-- own, or a class. `names` gives some of those and a cursor for the rest, which is '0' at the end. `count` gives the jobs
-- in all of them, without a look at each wait list. `removed` must follow the removal of one job.
local held = require 'limits/held'
local wait_lists = require 'limits/wait_lists'
local wait_state = require 'limits/wait_state'

local lists = {}

local function one_list(key_of)
  return {
    key = key_of,
    names = function() return {''}, '0' end,
    count = function(queue_name) return redis.call('LLEN', key_of(queue_name)) end,
    removed = function() end,
  }
end

local function held_lists(position)
  local kind = {}
  function kind.key(queue_name, class) return (select(position, held.keys(class, queue_name))) end
  function kind.removed(queue_name, class) held.front(class, queue_name) end
  function kind.names(queue_name)
    local classes = {}
    for class in pairs(held.classes(queue_name)) do classes[#classes + 1] = class end
    table.sort(classes)
    return classes, '0'
  end
  function kind.count(queue_name)
    local count = 0
    for class in pairs(held.classes(queue_name)) do count = count + redis.call('LLEN', kind.key(queue_name, class)) end
    return count
  end
  return kind
end

local KINDS = {
  queue = one_list(function(queue_name) return KEY.QUEUE_PREFIX .. queue_name end),
  unclassified = one_list(wait_state.unclassified_key),
  wait_list = {},
  held_first = held_lists(1),
  held = held_lists(2),
}

function KINDS.unclassified.removed(queue_name)
  -- A classifier commits by position, so it must read the jobs again.
  redis.call('DEL', KEY.CLASSIFIER_PREFIX .. queue_name)
  wait_state.unlist_if_empty(wait_state.open_queue(queue_name))
end

function KINDS.wait_list.key(queue_name, list)
  return wait_lists.list_key({name = queue_name}, list)
end

function KINDS.wait_list.names(queue_name, cursor)
  local reply = redis.call('SSCAN', wait_lists.lists_key({name = queue_name}), cursor, 'COUNT', 500)
  return reply[2], reply[1]
end

function KINDS.wait_list.count(queue_name)
  local count = wait_state.open_queue(queue_name).ready
  for _, blocked in ipairs(redis.call('HVALS', wait_state.blocked_counts_key(queue_name))) do count = count + blocked end
  return count
end

function KINDS.wait_list.removed(queue_name, list)
  require('limits/removal').note(wait_state.open_queue(queue_name), list)
  wait_state.save()
end

lists.KINDS = KINDS

return lists
