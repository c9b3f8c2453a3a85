-- Removes the added entry ARGV[3], and returns whether there was one. A file may have taken its name over.
local name = ARGV[3]

if redis.call('HDEL', added, name) == 0 then return 0 end
local entry = load(name)
if entry and entry.file == ADDED_FILE then forget(name) end
mark_added_changed()
return 1
