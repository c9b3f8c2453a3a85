-- Makes the caller's file the current one. ARGV[4..] are triples of name, timing and class.
-- A new or retimed entry starts from now. Returns each entry's last occurrence.
local forget_after = tonumber(ARGV[3])

redis.call('ZADD', files, 'GT', now, file)
local lasts = {}
for i = 4, #ARGV, 3 do
  local name, timing = ARGV[i], ARGV[i + 1]
  local entry = load(name) or {last = 0}
  if entry.timing ~= timing then entry.last = math.max(entry.last, math.floor(now)) end
  entry.timing, entry.class, entry.file = timing, ARGV[i + 2], file
  save(name, entry)
  lasts[#lasts + 1] = entry.last
end

for _, name in ipairs(redis.call('HKEYS', entries)) do
  if silent_for(load(name).file) > forget_after then
    redis.call('HDEL', entries, name)
    for _, run in ipairs(pending_runs(name)) do close_run(run) end
  end
end
redis.call('ZREMRANGEBYSCORE', files, '-inf', now - forget_after)
return lasts
