-- A process's working set, as the scripts that start its jobs or remove them pass it to the features.
local working_set = {}

-- A feature may add to `changed_queues`, from which a fetch may now get a job that it could not before, and to
-- `filled_queues`, to which it has pushed. Redis does not announce a connection's own changes to it, so the caller is told.
function working_set.open(args)
  local set = {
    key = args.working, owner = args.owner, rules = args.rules, changed_queues = {}, filled_queues = {}, refusal = false,
    -- A departure's file has `leave(set, job)`, which hears of each job that is settled or recovered. Its
    -- `put_back(set, job, queue, payload, push)` returns true, and any error, if it has a better place than the queue.
    features = {}, departures = registered 'departures',
  }
  for i, name in ipairs(set.departures) do set.departures[i] = working_set.feature(set, name) end
  return set
end

function working_set.feature(set, name)
  set.features[name] = set.features[name] or require(name)
  return set.features[name]
end

-- Lets each feature that was used write what it has gathered.
function working_set.finish(set)
  for _, feature in pairs(set.features) do
    if feature.finish then feature.finish(set) end
  end
end

-- A job's token, strikes and queue, or nil for a field that is no job's.
function working_set.parse(field)
  local token, strikes, queue = field:match('^(%d+):(%d+):(.*)$')
  return token, tonumber(strikes), queue
end

return working_set
