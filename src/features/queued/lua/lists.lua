-- Every kind of list in which a job of a queue can wait. A kind may have several lists, each with a name: a wait list's
-- own, or a class. `names` gives some of those and a cursor for the rest, which is '0' at the end. `count` gives the jobs
-- in all of them, without a look at each wait list. `removed` must follow the removal of one job.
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
  function kind.key(queue_name, class) return (select(position, held_keys(class, queue_name))) end
  function kind.removed(queue_name, class) held_front(class, queue_name) end
  function kind.names(queue_name)
    local classes = {}
    for class in pairs(held_classes(queue_name)) do classes[#classes + 1] = class end
    table.sort(classes)
    return classes, '0'
  end
  function kind.count(queue_name)
    local count = 0
    for class in pairs(held_classes(queue_name)) do count = count + redis.call('LLEN', kind.key(queue_name, class)) end
    return count
  end
  return kind
end

local LISTS = {
  queue = one_list(function(queue_name) return 'queue:' .. queue_name end),
  unclassified = one_list(unclassified_key),
  wait_list = {},
  held_first = held_lists(1),
  held = held_lists(2),
}

function LISTS.unclassified.removed(queue_name)
  -- A classifier commits by position, so it must read the jobs again.
  redis.call('DEL', PREFIX .. 'classifier:' .. queue_name)
  unlist_if_empty(open_queue(queue_name))
end

function LISTS.wait_list.key(queue_name, list)
  return list_key({name = queue_name}, list)
end

function LISTS.wait_list.names(queue_name, cursor)
  local reply = redis.call('SSCAN', lists_key({name = queue_name}), cursor, 'COUNT', 500)
  return reply[2], reply[1]
end

function LISTS.wait_list.count(queue_name)
  local count = open_queue(queue_name).ready
  for _, blocked in ipairs(redis.call('HVALS', blocked_counts_key(queue_name))) do count = count + blocked end
  return count
end

function LISTS.wait_list.removed(queue_name, list)
  note_removal_from_wait_list(open_queue(queue_name), list)
  save_wait_state()
end
