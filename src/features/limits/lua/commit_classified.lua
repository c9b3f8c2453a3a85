-- Takes the wait lists of the first jobs that were claimed. Returns whether more jobs are unclassified.
local args = arguments [[ queue, claim, rules?, lists: [text] ]]
local classifier = require 'limits/classifier'
local divert = require 'limits/divert'
local held = require 'limits/held'
local rules = require 'limits/rules'
local wait_state = require 'limits/wait_state'

rules.read_from(args.rules)
local name, unclassified = args.queue, wait_state.unclassified_key(args.queue)
if #args.lists > 0 and redis.call('HGET', KEY.CLASSIFIER_PREFIX .. name, 'claim') == args.claim then
  classifier.commit(name, #args.lists, function(position) return args.lists[position] end)
end
-- While every thread is busy, no fetch comes to divert the next jobs, and a quiet key behind them would go unseen.
if redis.call('LLEN', unclassified) < divert.MOST_READ then divert.from_front(name, held.front_of_queue(name), 0) end
return redis.call('EXISTS', unclassified)
