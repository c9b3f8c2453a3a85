-- `verb` names one of these functions. Those that change a head take its `line` and its `id`, and return whether that
-- job was still the head, and was not admitted.
local args = arguments [[ verb, line?, id?, at?, first?: number, last?: number, every?: number, patience?: number ]]
local clock = require 'store/clock'
local heads = require 'order/heads'
local held = require 'limits/held'
local lines = require 'order/lines'
local unsorted = require 'order/unsorted'
local wait_lists = require 'limits/wait_lists'
local wait_state = require 'limits/wait_state'
local whereabouts = require 'order/whereabouts'

local requests = {}
local REVIEWED_AT_ONCE = 500

local function describe(head)
  local behind = 0
  for _, name in ipairs(heads.queues(head)) do behind = behind + redis.call('LLEN', wait_lists.list_key({name = name}, head.line)) end
  return {head.line, redis.call('HGET', KEY.WAITING_KEY_TEXTS, head.line), head.state, head.id, head.at, head.queue, behind}
end

-- How many keys wait for their head, how many of those are stopped, and the keys of these ranks, or this one.
function requests.list()
  local found = {}
  for i, line in ipairs(args.line and {args.line} or redis.call('ZRANGE', KEY.WAITING_KEYS, args.first, args.last)) do
    local head = heads.of(line)
    found[i] = head and head.state ~= 'admitted' and describe(head)
  end
  return {redis.call('ZCARD', KEY.WAITING_KEYS), redis.call('ZCOUNT', KEY.WAITING_KEYS, 0, heads.NOT_STOPPED), found}
end

function requests.running()
  local found = {}
  for line in pairs(whereabouts.running()) do
    local head = heads.of(line)
    found[#found + 1] = head and {line, head.queue} or nil
  end
  return found
end

-- The fleet looks at some heads `every` so many seconds. Returns those that have been due for longer than `patience`,
-- and are not among the jobs that their queue holds or has left unsorted. Each comes with how long that is.
function requests.review()
  if redis.call('EXISTS', KEY.HEADS) == 0 then return {} end
  local last, cursor = (redis.call('GET', KEY.HEAD_REVIEW) or '0 0'):match('(%d+) (%d+)')
  if math.abs(clock.seconds() - last) < args.every then return {} end
  local page, overdue = redis.call('HSCAN', KEY.HEADS, cursor, 'COUNT', REVIEWED_AT_ONCE), {}
  redis.call('SET', KEY.HEAD_REVIEW, string.format('%d %s', math.floor(clock.seconds()), page[1]))
  for i = 1, #page[2], 2 do
    local head = heads.parse(page[2][i], page[2][i + 1])
    local age = head.state == 'due' and math.floor(clock.seconds() - head.at)
    if age and age >= args.patience and not next(held.classes(head.queue)) and not unsorted.has_jobs(head.queue) then
      overdue[#overdue + 1] = {describe(head), age}
    elseif whereabouts.has_left(head) then
      lines.await(heads.of(head.line), head.queue)
    end
  end
  return overdue
end

local function changing(change)
  return function()
    local head = heads.if_is(args)
    if not head or head.state == 'admitted' then return 0 end
    change(head)
    return 1
  end
end

requests.skip = changing(lines.advance)
-- With `at`, it has been found under that score. Without, it has been pushed.
requests.expect = changing(function(head) heads.set_state(head, args.at and 'away' or 'due', args.at) end)

-- It has been `due` since `at`, and is nowhere.
function requests.give_up()
  local head = heads.if_is(args)
  if not head or head.state ~= 'due' or head.at ~= args.at then return 0 end
  lines.note_death(head)
  return 1
end

local reply = requests[args.verb]()
lines.save()
wait_state.save()
return reply
