-- Returns the numbers that follow the last entry read and the inbox's last, and some entries from the number `from` on.
local args = arguments [[ HISTORY, lane, from: number ]]
local store = require 'history/store'

local up_to, entries = store.read(args.lane, args.from)
return {up_to, store.state['taken:' .. args.lane] + redis.call('LLEN', KEY.HISTORY_INBOX_PREFIX .. args.lane), entries}
