-- Adds fields to a process's rules, unless its keys have been removed: nothing would then remove this one.
local args = arguments [[ rules: key, working: key, fields: [{name, value}] ]]

if redis.call('HEXISTS', args.working, 'epoch') == 0 then return end
for _, field in ipairs(args.fields) do redis.call('HSET', args.rules, field.name, field.value) end
