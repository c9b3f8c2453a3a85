-- Whether a later twin does the work of a job that was refused its turn: one that has started, or is sure to.
local args = arguments [[ mark ]]
local records = require 'debounce/records'

local key, jid = records.parts(args.mark)
local latest, state, entry, score, is_overtaken = unpack(redis.call('HMGET', key, 'latest', 'state', 'entry', 'score', 'overtaken:' .. jid))
if is_overtaken then return 1 end
return jid ~= '' and latest and latest ~= jid and (state == 'started' or records.is_waiting(entry, score)) and 1 or 0
