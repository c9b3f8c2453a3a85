-- Records that jobs are about to start. ARGV[4..] are eights of field, the strikes that a crash now costs the job,
-- a payload to keep in place of its own, what to read ('payload', 'ends' or nothing), a wait list whose slots it needs,
-- and for a unique job that needs the turn: its lock, that lock's life, and 1 if the lock ends with the start.
-- Returns nil in a closed epoch. Otherwise it returns what was read for each job, or nil for one that must not start:
-- a peer has recovered it, or it cannot have the slots or the turn now.
local working, owner = KEYS[1], ARGV[2]
rules_key = ARGV[3]
local END_BYTES = 4096

if redis.call('HGET', working, 'epoch') ~= ARGV[1] then return false end

-- For a job that did not come through that wait list. It must not overtake those that wait there.
local function take_slots(field, list)
  -- The call may be a repeat, after a lost reply.
  if redis.call('HGET', holds_key(owner), field) == list then return true end
  local queue, needed = open_queue(field:match('^%d+:%d+:(.*)$')), semaphores_of(list)
  end_hold(owner, field, 0, false)
  if #needed > 0 and (redis.call('EXISTS', list_key(queue, list)) == 1 or room_in(queue, needed) == 0) then return false end
  local fair = fair_key_of(queue, list)
  fair.jobs, queue.jobs = fair.jobs + 1, queue.jobs + 1
  begin_hold(owner, field, queue, list, needed)
  return true
end

local replies = {}
for i = 4, #ARGV, 8 do
  local field, strikes, replacement, read, list, lock, life, ends_lock = unpack(ARGV, i, i + 7)
  local reply = redis.call('HEXISTS', working, field) == 1 and (list == '' or take_slots(field, list))
    and (lock == '' or take_turn(working, field, lock, life, ends_lock == '1')) and ''
  if reply then
    if strikes ~= '' then redis.call('HSET', working, 'started:' .. field:match('^%d+'), strikes) end
    if replacement ~= '' then redis.call('HSET', working, field, replacement) end
    if read ~= '' then reply = redis.call('HGET', working, field) end
    if read == 'ends' and #reply > 2 * END_BYTES then reply = reply:sub(1, END_BYTES) .. reply:sub(-END_BYTES) end
  end
  replies[#replies + 1] = reply
end
save_holds(owner)
return replies
