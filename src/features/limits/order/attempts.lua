-- What the end of an attempt at a marked job does to its line.
local heads = require 'order/heads'
local lines = require 'order/lines'
local mark = require 'order/mark'

local attempts = {}
local ended = {}

-- From these, a job that has a grant goes back to its wait list, or `move` deals with it.
local STAYS_ADMITTED = {front = true, back = true, strike = true, wait_list = true}

-- The effect has the job's mark, and "done", "died", or "<score, or 0> <queue>" for one that comes back.
function attempts.note_end(effect, settled)
  local job = mark.parse(effect.first)
  if not job or (settled and STAYS_ADMITTED[settled.destination]) then return end
  job.ending, ended[#ended + 1] = effect.second, job
end

-- For a job that its thread has found to belong elsewhere: in the line that `text` names, or in no line.
-- Returns the marked payload, if it has joined one.
function attempts.move(queue, old_list, payload, text)
  local head, job = old_list and lines.head_among(old_list, payload), mark.parse(text)
  if head and job and job.line == head.line then
    heads.set_state(head, 'due')
  elseif head then
    lines.advance(head)
  end
  lines.save()
  if not job then return end
  job = lines.marked(job, text, payload)
  lines.join(queue, {job})
  lines.save()
  return job.payload
end

function attempts.finish()
  heads.read(ended)
  for i = 1, #ended do
    local ending, head = ended[i].ending, heads.if_is(ended[i])
    -- One that this script has admitted has a payload, and has yet to run.
    head = head and not head.payload and head
    if head and ending == 'done' then
      lines.advance(head)
    elseif head and ending == 'died' then
      lines.note_death(head)
    elseif head then
      local at, queue_name = ending:match('^([^ ]+) (.*)$')
      lines.await(head, queue_name, tonumber(at) > 0 and at or nil)
    end
  end
  lines.save()
end

return attempts
