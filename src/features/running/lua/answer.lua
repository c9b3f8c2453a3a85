-- Files one worker's answer, with the time on Redis's clock at which it was true. ARGV[3] is how long ago that was.
-- As a script it also works on a full Redis, where someone is most likely to ask.
local answers, owner, jobs, age, life = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
redis.call('HSET', answers, owner, string.format('{"as_of_ms":%d,"jobs":', now_ms() - age) .. jobs .. '}')
redis.call('PEXPIRE', answers, life)
