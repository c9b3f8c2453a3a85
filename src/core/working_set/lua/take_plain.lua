-- A fetch in a process that uses no wait lists.
local reply = {}
for k = 3, #KEYS do reply[k - 2] = take_from(KEYS[k], tonumber(ARGV[k + 3]), KEYS[k]:sub(#'queue:' + 1)) end
return reply
