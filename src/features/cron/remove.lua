-- Removes an added entry, and returns whether there was one. A file may have taken its name over.
local args = arguments [[ name ]]
local entries = require 'cron/entries'

local name = args.name
if redis.call('HDEL', KEY.CRON_ADDED, name) == 0 then return 0 end
local entry = entries.load(name)
if entry and entry.file == entries.ADDED_FILE then entries.forget(name) end
entries.mark_added_changed()
return 1
