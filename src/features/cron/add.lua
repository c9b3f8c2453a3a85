-- Adds or replaces an entry. `class_options` is what a monitor needs to know of its class.
local args = arguments [[ now: number, name, record, file_life: number, most_entries: number, class_options? ]]
local entries = require 'cron/entries'

local now, name, record = args.now, args.name, args.record
local entry, before = entries.load(name), redis.call('HGET', KEY.CRON_ADDED, name)
if entries.is_in_live_file(entry, now, args.file_life) then return 'taken' end
if not before and redis.call('HLEN', KEY.CRON_ADDED) >= args.most_entries then return 'full' end

local definition = cjson.decode(record)
entry = entry or {last = 0}
if entry.timing ~= definition.timing then entry.last = math.max(entry.last, math.floor(now)) end
entry.timing, entry.class, entry.file = definition.timing, definition.entry.class, entries.ADDED_FILE
entries.save(name, entry)
if args.class_options then redis.call('HSET', KEY.CRON_APP, 'class:' .. entry.class, args.class_options) end
if before == record then return 'unchanged' end

redis.call('HSET', KEY.CRON_ADDED, name, record)
entries.mark_added_changed()
return 'changed'
