-- Copies what a record keeps of a job, by the filter that the workers have left in Redis. `filter.rs` has the rules.
local filter = {}
local NAMES = {'class', 'wrapped', 'jid', 'job_id', 'queue', 'tags', 'oxide_batch', 'traceparent'}
local FILTERED, LEFT_OUT = '"[FILTERED]"', '"…"'
local LONGEST_TEXT, MOST_BYTES, DEEPEST = 200, 1024, 8
-- Of a larger job, only the names are kept, since parsing it would stall Redis.
local LARGEST_PARSED, END_BYTES = 16384, 2048

local rules, skipped, open_classes, secret_classes = cjson.decode(redis.call('GET', KEY.HISTORY_FILTER)), {}, {}, {}
for _, list in ipairs({rules.skipped, NAMES, {'args', 'arguments'}}) do
  for _, name in ipairs(list) do skipped[name] = true end
end
for _, name in ipairs(rules.open_classes) do open_classes[name] = true end
for _, name in ipairs(rules.secret_classes or {}) do secret_classes[name] = true end
local room

local function hides(key)
  if key:sub(1, 4) == '_aj_' then return false end
  -- Lua knows the case only of ASCII.
  local is_foreign = key:find('[\128-\255]')
  key = key:lower()
  for _, word in ipairs(rules.words) do
    if key:find(word, 1, true) or (is_foreign and word:find('[\128-\255]')) then return true end
  end
  return false
end

local function scalar(value)
  if type(value) == 'string' and value:sub(1, 16) == 'oxide:encrypted:' then return FILTERED end
  if type(value) == 'string' and #value > LONGEST_TEXT then value = value:sub(1, LONGEST_TEXT) .. '…' end
  return cjson.encode(value)
end

-- Items past the first `shown` are filtered.
local function copy(value, depth, shown)
  if type(value) ~= 'table' then
    local text = scalar(value)
    room = room - #text - 1
    return text
  end
  if depth > DEEPEST then return LEFT_OUT end
  local parts, name = {}, #value == 2 and type(value[1]) == 'table' and value[1]._aj_serialized and value[1].value
  if type(name) == 'string' and hides(name) then shown = math.min(shown or 1, 1) end
  local is_list = #value > 0 or next(value) == nil
  for key, item in (is_list and ipairs or pairs)(value) do
    if room <= 0 then break end
    local is_hidden = is_list and key > (shown or key) or not is_list and hides(key)
    local prefix = is_list and '' or copy(key) .. ':'
    parts[#parts + 1], room = prefix .. (is_hidden and FILTERED or copy(item, depth + 1)), room - 4
  end
  return string.format(is_list and '[%s]' or '{%s}', table.concat(parts, ','))
end

-- The members of an object, each followed by a comma.
local function fields(job)
  local text = ''
  for _, name in ipairs(NAMES) do
    room = MOST_BYTES
    if job[name] then text = text .. '"' .. name .. '":' .. copy(job[name], 1) .. ',' end
  end
  for name, value in pairs(job) do
    if type(name) == 'string' and not skipped[name] and name:sub(1, 6) ~= 'oxide_' and room > 0 then
      text = text .. copy(name) .. ':' .. (hides(name) and FILTERED or copy(value, 1)) .. ','
    end
  end
  room = MOST_BYTES
  return text
end

local function parse(payload)
  if #payload > LARGEST_PARSED then
    -- An argument may be a hash with such a key too. The last match wins, and the job's own lie before or after those.
    local job, start = {args = {}}, payload:sub(1, END_BYTES)
    local ends = start .. payload:sub(-END_BYTES) .. start:sub(1, start:find('"args":', 1, true) or 0)
    for name, value in ends:gmatch('"(%l+)":"([%w_:.-]+)"') do
      if name == 'jid' or name == 'wrapped' or name == 'class' or name == 'queue' then job[name] = value end
    end
    return job
  end
  -- cjson keeps 14 digits of a number, so a longer id is read as text.
  local is_json, job = pcall(cjson.decode, (payload:gsub('([%[,:])(' .. ('%d'):rep(15) .. '+)%f[%],}]', '%1"%2"')))
  if not is_json then is_json, job = pcall(cjson.decode, payload) end
  return is_json and type(job) == 'table' and type(job.args) == 'table' and job
end

-- Returns the job's JSON, and whether it has failed before; or nil for a payload that is no job.
function filter.keep(payload)
  local job = parse(payload)
  if not job then return end
  local data, text = job.wrapped and type(job.args[1]) == 'table' and job.args[1], '{' .. fields(job) .. '"args":'
  if not data then
    local shown = job.encrypt and #job.args - 1 or secret_classes[job.class or ''] and 0 or #job.args
    return text .. copy(job.args, 0, shown) .. '}', job.retry_count
  end

  text = text .. '[{' .. fields(data) .. '"arguments":'
  local is_list = type(data.arguments) == 'table' and #data.arguments > 0
  local shown = (job.encrypt or not open_classes[job.wrapped]) and 0 or nil
  return text .. copy(is_list and data.arguments or {}, 0, shown) .. '}]}', job.retry_count or (data.executions or 0) ~= 0
end

return filter
