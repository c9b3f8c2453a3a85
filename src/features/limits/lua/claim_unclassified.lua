-- Returns the next jobs to classify, or nil if they cannot be had now.
local args = arguments [[ queue, claim, rules? ]]
local classifier = require 'limits/classifier'
local clock = require 'store/clock'
local divert = require 'limits/divert'
local held = require 'limits/held'
local rules = require 'limits/rules'
local wait_state = require 'limits/wait_state'
local integer = require('store/values').integer

rules.read_from(args.rules)
local claim_key = KEY.CLASSIFIER_PREFIX .. args.queue
local CLAIM_MS, BATCH = 1000, 500
-- A payload or a key block may kill or hang whoever classifies it. After this many claims without a commit, the jobs go
-- to the list '?'. Each is then classified on the thread that runs it, where a crash earns it a strike.
local MOST_FAILED_CLAIMS = 2

local ends, claims, crowded = unpack(redis.call('HMGET', claim_key, 'ends', 'claims', 'crowded'))
ends, claims = tonumber(ends) or 0, tonumber(claims) or 0
if clock.ms() < ends and ends <= clock.ms() + CLAIM_MS then return false end

-- The last commit had no room for a new list, so key blocks would run in vain for more jobs than have room now.
local most = crowded and classifier.room_for_lists(args.queue, BATCH) or BATCH
if most == 0 then return false end

local payloads = {}
divert.each_from_front(wait_state.unclassified_key(args.queue), function(payload)
  payloads[#payloads + 1] = payload
  return #payloads < most
end)
if #payloads == 0 then
  redis.call('DEL', claim_key)
elseif claims >= MOST_FAILED_CLAIMS then
  classifier.commit(args.queue, #payloads, function(_, payload)
    local class = held.class_named(rules.classes, payload)
    return class and rules.classes[class] == rules.ORDERED and require('order/unsorted').SIGN or '?'
  end)
  return false
else
  redis.call('HSET', claim_key, 'claim', args.claim, 'ends', integer(clock.ms() + CLAIM_MS), 'claims', claims + 1)
  redis.call('EXPIRE', claim_key, classifier.CLAIM_KEY_SECONDS)
end
return payloads
