-- A head that is removed lets its key go on. One that is moved to the dead set has died.
local tie = {}
tie.SIGN = KEY.HEADS

local is_used

local function mark_of(job)
  return type(job.oxide_order) == 'string' and require('order/mark').parse(job.oxide_order) or nil
end

function tie.first_jid(job)
  return (mark_of(job) or {}).id
end

function tie.awaits_any_dead()
  return redis.call('ZCOUNT', KEY.WAITING_KEYS, 0, require('order/heads').NOT_STOPPED) > 0
end

function tie.end_job(job, from, outcome)
  local own = mark_of(job)
  local head = own and require('order/heads').if_is(own)
  if not head then return end
  -- An admitted head is in none of these, so this is a successor or an old copy of it.
  local is_elsewhere = from == KEY.RETRY or from == KEY.SCHEDULE or from == KEY.DEAD or (from or ''):find(own.line, 1, true)
  if head.state == 'admitted' and is_elsewhere then return end
  local lines = require 'order/lines'
  if outcome == 'killed' then lines.note_death(head) else lines.advance(head) end
  -- The same script may go on to remove the next job.
  lines.save()
  is_used = true
end

-- The head's copy takes its place, now if it has reached the line already.
function tie.has_left(job, from)
  local own = mark_of(job)
  local head = own and require('order/heads').if_is(own)
  if not head or head.state ~= 'admitted' or from ~= require('limits/wait_lists').list_key({name = head.queue}, head.list) then return end
  local lines = require 'order/lines'
  lines.await(head, head.queue)
  lines.save()
  is_used = true
end

-- Its twin joins the line as a new job.
tie.replaced = tie.end_job

function tie.finish()
  if is_used then require('limits/wait_state').save() end
end

return tie
