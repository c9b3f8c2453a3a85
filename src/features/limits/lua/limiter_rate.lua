-- Charges `used` to a rate under the name `token`. Returns 0, or else the milliseconds until there is room.
--
-- A charge is "total:amount:token", scored by when it lapses. The total is a running one, so what any run of charges
-- amounts to is a subtraction. Version 0.2 stored a member for each unit in `slots`, and those count until they lapse.
local args = arguments [[ slots: key, charges: key, kind, size: number, span: number, used: number, token ]]
local clock = require 'store/clock'
local slots = require 'limits/slots'
local integer = require('store/values').integer

local charges, kind, size, span, used, token = args.charges, args.kind, args.size, args.span, args.used, args.token
-- Beyond this many charges, a window merges those within this part of its span. So it never has over twice as many.
local MOST_EXACT = 1000
local RECENT = 16
local grain = math.ceil(span / MOST_EXACT)
local longest = span + 1 + grain

local function wait_until(time)
  return math.max(math.ceil(time - clock.ms()), 1)
end

local function charge_at(rank)
  local member = redis.call('ZRANGE', charges, rank, rank)[1]
  local total, amount = (member or '0:0:'):match('^(%d+):(%d+):')
  return tonumber(total), tonumber(amount), member
end

local function add_charge(lapse, total, amount)
  -- Redis sorts members of one score as text.
  redis.call('ZADD', charges, string.format('%.17g', lapse), string.format('%016d:%d:', total, amount) .. token)
  slots.expire_with_last_slot(charges)
end

-- Its charges lapse one after the other, so the last one tells how full it is.
local function charge_leaky()
  local lapse = math.max(slots.lapse_of(charges, -1, longest) or 0, slots.lapse_of(args.slots, -1, longest) or 0, clock.ms()) + used * span / size
  -- The margin is for rounding.
  if lapse - span > clock.ms() + 0.01 then return wait_until(lapse - span) end
  add_charge(lapse, 0, used)
  redis.call('ZREMRANGEBYRANK', charges, 0, -RECENT - 1)
  return 0
end

local function rank_that_reaches(total, count)
  local low, high = 0, count - 1
  while low < high do
    local middle = math.floor((low + high) / 2)
    if charge_at(middle) >= total then high = middle else low = middle + 1 end
  end
  return low
end

local function charge_window_or_bucket()
  redis.call('ZREMRANGEBYSCORE', charges, '-inf', integer(clock.ms()))
  local count, older, last_lapse = redis.call('ZCARD', charges), slots.count(args.slots), slots.lapse_of(charges, -1, longest)
  local first_total, first_amount = charge_at(0)
  local total, last_amount, last = charge_at(-1)
  local missing = older + total - (first_total - first_amount) + used - size
  if missing > older then
    return wait_until(slots.lapse_of(charges, rank_that_reaches(total + used - size, count), longest))
  elseif missing > 0 then
    return wait_until(slots.lapse_of(args.slots, missing - 1, longest))
  end

  local lapse = kind == 'bucket' and clock.ms() - clock.ms() % span + span or clock.ms() + span + 1
  local is_coarse = count >= MOST_EXACT
  if is_coarse and kind == 'window' then lapse = math.ceil(lapse / grain) * grain end
  local merges = is_coarse and last_lapse >= lapse
  add_charge(math.max(lapse, last_lapse or 0), total + used, merges and last_amount + used or used)
  if merges then redis.call('ZREM', charges, last) end
  return 0
end

-- The call may be a repeat, after a lost reply. One that is not recognised is charged twice, which breaks no limit.
for _, member in ipairs(redis.call('ZRANGE', charges, -RECENT, -1)) do
  if member:sub(-#token) == token then return 0 end
end
return kind == 'leaky' and charge_leaky() or charge_window_or_bucket()
