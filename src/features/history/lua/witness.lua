-- Records what happens to a job outside a worker. `record.rs` has the form.
local witness = {}
local is_open

local function digests_of(list)
  local digests = {redis.sha1hex(list:match('^[^|]*')):sub(1, 12)}
  for key in list:gmatch('|[^/|]+/%d+/([^|]+)') do digests[#digests + 1] = redis.sha1hex(key):sub(1, 12) end
  return digests
end

local function write(payload, outcome, detail)
  local store = require 'history/store'
  local job, has_failed = require('history/filter').keep(payload)
  if not job or store.state.room == 0 then return end
  if detail.wait_list then job = job:sub(1, -2) .. ',"oxide_keys":["' .. table.concat(digests_of(detail.wait_list), '","') .. '"]}' end
  local worker, details = (detail.worker or ''):gsub('%c', ' '), detail.twin and cjson.encode({twin = detail.twin}) or '{}'
  local line = string.format('%s\t%d\t\t%s\t%s\t%s\n', outcome, require('store/clock').ms(), worker, details, job)
  store.append((has_failed or outcome == 'recovered') and 'failed' or 'usual', line)
  store.save()
end

function witness.is_listening()
  if is_open == nil then is_open = redis.call('EXISTS', KEY.HISTORY_FILTER) == 1 end
  return is_open
end

-- The script is moving jobs, which no fault of the history's may stop half way.
function witness.note(payload, outcome, detail)
  pcall(write, payload, outcome, detail or {})
end

function witness.note_untold()
  pcall(function()
    local store = require 'history/store'
    store.miss()
    store.save()
  end)
end

return witness
