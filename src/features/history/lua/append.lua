-- Adds a worker's records to the inboxes, and returns whether one of those should be packed.
local args = arguments [[ @refused_when_full, HISTORY, usual?, failed? ]]
local store = require 'history/store'

if store.state.room == 0 then return 0 end
if args.usual then store.append('usual', args.usual) end
if args.failed then store.append('failed', args.failed) end
store.save()
return (store.is_due('usual') or store.is_due('failed')) and 1 or 0
