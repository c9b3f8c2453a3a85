-- Puts a payload back under its field, unless the epoch is closed.
local args = arguments [[ @only_declared_keys, working: key, epoch, field, payload ]]

if redis.call('HGET', args.working, 'epoch') == args.epoch then redis.call('HSET', args.working, args.field, args.payload) end
