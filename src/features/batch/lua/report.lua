-- Tells batches how jobs have ended that were in no working set.
local args = arguments [[ members: [{kind, member, state}] ]]
local progress = require 'batch/progress'

for _, ended in ipairs(args.members) do progress.note(ended.kind, ended.member, ended.state) end
progress.finish()
