-- Cancels the batch `bid`, if one is given, and marks some of the batches that wait for that. Returns whether to call
-- again, or nil for a batch that has succeeded.
local args = arguments [[ BATCHES_TO_CANCEL, bid? ]]
local batches = require 'batch/batches'
local cancelling = require 'batch/cancelling'
local progress = require 'batch/progress'

if args.bid then
  local batch = batches.find(args.bid)
  if not batch then return redis.error_reply('NOSUCHBATCH batch') end
  if batch.success_at then return false end
  cancelling.begin(batch)
end
local has_more = cancelling.continue()
progress.finish()
return has_more and 1 or 0
