-- Tells waiters how their jobs have ended. An effect is a waiter's key and a notice.
local settlement = {}
-- As `LIFE` in mod.rs.
local LIFE_MS = 21600000
local by_key = {}

function settlement.apply(_, effect)
  local notices = by_key[effect.first] or {}
  by_key[effect.first], notices[#notices + 1] = notices, effect.second
end

function settlement.finish(set)
  for key, notices in pairs(by_key) do
    local reply = redis.pcall('LPUSH', key, unpack(notices))
    if type(reply) == 'table' then set.refusal = reply.err else redis.call('PEXPIRE', key, LIFE_MS) end
  end
  by_key = {}
end

return settlement
