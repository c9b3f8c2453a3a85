-- Client middleware may stop an entry on its way from a set to its queue, and still push other jobs. So the entry ends
-- unless it is among the writes of the push at ARGV[at].
local function end_unless_pushed(entry, set, at)
  local job = parse_if_tied(entry)
  if not job then return end
  for i = at + 1, position_after_push(at) - 1, 3 do
    local written = (ARGV[i] == 'queue' or ARGV[i] == 'schedule') and parse_if_tied(ARGV[i + 2])
    if written and first_jid(written) == first_jid(job) then return end
  end
  end_job(entry, set)
end
