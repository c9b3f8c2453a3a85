-- Puts a payload back under its field, unless the epoch is closed. The field `restored` has the highest such token.
local args = arguments [[ @only_declared_keys, working: key, epoch, field, payload ]]

local epoch, highest = unpack(redis.call('HMGET', args.working, 'epoch', 'restored'))
if epoch ~= args.epoch then return end
local token = args.field:match('^%d+')
redis.call('HSET', args.working, args.field, args.payload, 'restored', tonumber(highest or 0) > tonumber(token) and highest or token)
