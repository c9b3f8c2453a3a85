-- Adds or replaces the entry ARGV[3], whose record is ARGV[4]. ARGV[7] is what a monitor needs to know of its class.
local app, name, record = KEYS[9], ARGV[3], ARGV[4]
local file_life, most_entries, class_options = tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7]

local entry, before = load(name), redis.call('HGET', added, name)
if is_in_live_file(entry, file_life) then return 'taken' end
if not before and redis.call('HLEN', added) >= most_entries then return 'full' end

local definition = cjson.decode(record)
entry = entry or {last = 0}
if entry.timing ~= definition.timing then entry.last = math.max(entry.last, math.floor(now)) end
entry.timing, entry.class, entry.file = definition.timing, definition.entry.class, ADDED_FILE
save(name, entry)
if class_options then redis.call('HSET', app, 'class:' .. entry.class, class_options) end
if before == record then return 'unchanged' end

redis.call('HSET', added, name, record)
mark_added_changed()
return 'changed'
