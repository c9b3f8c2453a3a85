-- A fetch in a process that uses no wait lists.
local reply = {}
for k = 3, #KEYS do reply[k - 2] = take_from(KEYS[k], tonumber(ARGV[k + 3])) end
return reply
