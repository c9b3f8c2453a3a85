-- Writes a run of one segment's jobs. KEYS[1] counts the segment's jobs that Redis has, so none is written twice after
-- a lost reply, or by the process that takes over a file. ARGV has that key's life, how many of the segment's jobs come
-- before these, and a push for each. Returns the places in the run of the duplicates, and of the jobs that were buried.
local life, before = ARGV[1], tonumber(ARGV[2])
local sent = tonumber(redis.call('GET', KEYS[1])) or 0
local dropped, buried = {}, {}

-- A replica or a full Redis refuses this first write, and with it the script.
redis.call('SET', KEYS[1], sent, 'EX', life)

local at, place = 3, 0
while at <= #ARGV do
  local after = position_after_push(at)
  if before + place >= sent then
    local known_duplicates = #duplicates
    local refusal = apply_push(at, true)
    -- A queue's key that holds something else would hold up every later job for good.
    if refusal and refusal:find('WRONGTYPE', 1, true) then
      refusal = write('dead', redis.call('TIME')[1], ARGV[after - 1])
      buried[#buried + 1] = place
    end
    if refusal then return redis.error_reply(refusal) end
    if #duplicates > known_duplicates then dropped[#dropped + 1] = place end
    redis.call('SET', KEYS[1], before + place + 1, 'EX', life)
  end
  at, place = after, place + 1
end
return {dropped, buried}
