-- Writes the jobs of the outbox's rows, each once. A body is JSON, of the jobs as `once.write` takes them. Returns
-- {jid, its twin's jid} for each duplicate, the payloads of those and of the buried jobs, and {place, cause} for each
-- row that was refused.
local args = arguments [[ @refused_when_full, life, is_late: flag, ids: [text], bodies: [text] ]]
local once = require 'reliable_push/once'
local pushes = require 'push/pushes'

local writer, dropped, buried, refusals = pushes.writer(), {}, {}, {}

local function add_payloads(payloads, jobs, places)
  for _, place in ipairs(places) do
    local writes = jobs[place + 1].writes
    payloads[#payloads + 1] = writes[#writes].value
  end
end

local function write_row(id, body)
  local is_read, jobs = pcall(cjson.decode, body)
  if not is_read or type(jobs) ~= 'table' or #jobs == 0 then return 'it cannot be read' end
  local run = {count = KEY.SENT_PREFIX .. id, life = args.life, before = 0, jobs = jobs}
  local refusal, dropped_places, buried_places = once.write(writer, run, args.is_late)
  add_payloads(dropped, jobs, dropped_places)
  add_payloads(buried, jobs, buried_places)
  return refusal
end

-- A replica or a full Redis refuses this first write, and with it the script. So a later error is one row's own.
redis.call('SET', KEY.OUTBOX_WRITE, 1, 'EX', 1)

for i, id in ipairs(args.ids) do
  local _, refusal = pcall(write_row, id, args.bodies[i])
  if refusal then refusals[#refusals + 1] = {i - 1, type(refusal) == 'table' and refusal.err or refusal} end
end
return {writer.duplicates, dropped, buried, refusals}
