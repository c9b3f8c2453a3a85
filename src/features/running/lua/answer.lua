-- Files one worker's answer, with the time on Redis's clock at which it was true: `age` ms ago.
-- As a script it also works on a full Redis, where someone is most likely to ask.
local args = arguments [[ answers: key, owner, jobs, has_class: flag, age: number, life ]]
local clock = require 'store/clock'

local head = string.format('{"as_of_ms":%d,"has_class":%s,"jobs":', clock.ms() - args.age, tostring(args.has_class))
redis.call('HSET', args.answers, args.owner, head .. args.jobs .. '}')
redis.call('PEXPIRE', args.answers, args.life)
