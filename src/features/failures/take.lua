-- Returns what is saved under the token. Only one caller gets a selection, which begins with `mark`: it leaves ''.
local args = arguments [[ token, mark ]]

local key = KEY.SELECTION_PREFIX .. args.token
local value = redis.call('GET', key)
if value and value:sub(1, #args.mark) == args.mark then redis.call('SET', key, '', 'KEEPTTL') end
return value
