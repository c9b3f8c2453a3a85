-- Keeps what the key blocks have told of a queue's keys, for as long as it has jobs set aside: "size:<semaphore>" for a
-- limit whose size is each key's own, and "text:<digest>" for what a digest stands for.
local args = arguments [[ queue, notes: [{field, value}] ]]
local clock = require 'store/clock'
local wait_lists = require 'limits/wait_lists'
local wait_state = require 'limits/wait_state'

local queue, key = wait_state.open_queue(args.queue), KEY.KEY_NOTES_PREFIX .. args.queue
if queue.is_new and redis.call('EXISTS', wait_state.unclassified_key(queue.name)) == 0 then return end

-- A queue may never be empty, and nothing tells when a key's last job has gone. So at some point notes are dropped at
-- random, most of which are by then of no use. A key that has lost its size has one slot, until its next job or review.
local excess = redis.call('HLEN', key) - 10000 - 10 * queue.jobs
if excess > 0 then redis.call('HDEL', key, unpack(redis.call('HRANDFIELD', key, math.min(excess, 1000)))) end

for _, note in ipairs(args.notes) do
  local id = note.field:match('^size:(.*)')
  if id then
    local semaphore = wait_lists.open_semaphore(id)
    if redis.call('EXISTS', wait_lists.blocked_key(queue, semaphore)) == 1 then wait_lists.make_due(queue.name, semaphore, clock.ms()) end
  end
  redis.call('HSET', key, note.field, note.value)
end
