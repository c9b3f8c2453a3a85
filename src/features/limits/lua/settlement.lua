-- What limits and paused classes do as a job starts, is settled or is recovered. Most jobs have neither, so the other
-- files are required only once they are needed.
local settlement = {}
local has_grants, uses_wait_lists, uses_lines, last_left

local function open(set)
  require('limits/rules').read_from(set.rules)
  uses_wait_lists = true
end

-- For a job that needs the slots of a wait list that it did not come through. It must not overtake those that wait there.
function settlement.start(set, field, condition)
  open(set)
  return require('limits/grants').give_out_of_line(set.owner, field, condition.first)
end

-- For "started", the job under the field `first` has a rate's slot, and has just started.
function settlement.apply(set, effect)
  if not uses_wait_lists then open(set) end
  if effect.kind == 'started' then return require('limits/grants').note_start(set.owner, effect.first) end
  require('order/attempts').note_end(effect, last_left)
  uses_lines, last_left = true, nil
end

function settlement.leave(set, job)
  last_left = job
  if has_grants == nil then has_grants = redis.call('EXISTS', KEY.GRANTS_PREFIX .. set.owner) == 1 end
  if not has_grants then return end
  if not uses_wait_lists then open(set) end
  job.wait_list = require('limits/grants').take_back(set.owner, job.field, job.microseconds, job.may_have_started)
end

-- A failover can undo a fetch. Its worker then restores the job, without a grant, though Redis may still have it in its
-- old place, behind earlier jobs of its key. Only from the back of its queue is this copy sure to overtake none of those.
local function is_restored_and_ordered(set, job, payload)
  local highest = not job.wait_list and set.rules and redis.call('HGET', set.key, 'restored')
  if not highest or tonumber(job.field:match('^%d+')) > tonumber(highest) then return false end
  local rules = require 'limits/rules'
  rules.read_from(set.rules)
  local class = require('limits/held').class_named(rules.classes, payload)
  return class and rules.classes[class] == rules.ORDERED
end

function settlement.put_back(set, job, queue, payload, push)
  if is_restored_and_ordered(set, job, payload) then
    return true, require('store/values').refusal(redis.pcall('LPUSH', KEY.QUEUE_PREFIX .. queue, payload))
  end
  if job.wait_list then
    open(set)
    require('limits/grants').flush(set.owner)
    require('limits/wait_lists').add(require('limits/wait_state').open_queue(queue), job.wait_list, push, {payload})
    return true
  end
  local key = push == 'RPUSH' and require('limits/held').place_before_fetch(queue, payload)
  if key then return true, require('store/values').refusal(redis.pcall(push, key, payload)) end
end

-- To the back of the wait list that the job's `entry` names, or of the line if that is a mark.
function settlement.move(set, job, payload)
  if is_restored_and_ordered(set, job, payload) then return require('working_set/give_back').job(set, job, payload, 'LPUSH', 0) end
  open(set)
  require('limits/grants').flush(set.owner)
  local _, strikes, name = require('working_set/working_set').parse(job.field)
  local queue = require('limits/wait_state').open_queue(name)
  local marked = require('order/attempts').move(queue, job.wait_list, payload, job.entry)
  if marked and job.wait_list == require('order/unsorted').list(name) then require('limits/classifier').sort_followers(queue, payload) end
  if marked then return strikes > 0 and require('working_set/strikes').remember(marked, strikes) or nil end
  job.wait_list = job.entry
  return require('working_set/give_back').job(set, job, payload, 'LPUSH', 0)
end

function settlement.finish(set)
  if uses_lines then
    require('limits/grants').flush(set.owner)
    require('order/attempts').finish()
  end
  if uses_wait_lists then set.changed_queues = require('limits/grants').save(set.owner) end
end

return settlement
