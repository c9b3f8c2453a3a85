-- Removes the entries in ARGV[2..], and ends their jobs. It stops early to stay short, and gives no verdict for the rest.
local steps_left = 1000
for i = 2, #ARGV do
  local entry = ARGV[i]
  local verdict = obstacle(entry)
  if not verdict then
    redis.call('ZREM', set, entry)
    if end_job(entry, set) then steps_left = steps_left - STEPS_OF_ENDING end
  end
  verdicts[#verdicts + 1] = verdict or 'done'
  if steps_left <= 0 then break end
end
finish_batches()
return verdicts
