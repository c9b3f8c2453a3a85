-- Moves some of the held jobs of the class ARGV[1] to the front of the queue ARGV[2]. Returns 1 if more are to go.
-- The newest goes first, while a fetch takes the oldest from the other end, so their order holds throughout.
local class, name = ARGV[1], ARGV[2]
local steps_left, bytes_left = 500, 1048576

if pauses().classes[class] then return 0 end
local first, rest = held_keys(class, name)
for _, key in ipairs({rest, first}) do
  while steps_left > 0 and bytes_left > 0 do
    local payload = redis.call('LMOVE', key, 'queue:' .. name, 'LEFT', 'RIGHT')
    if not payload then break end
    steps_left, bytes_left = steps_left - 1, bytes_left - #payload
  end
end
return held_front(class, name) and 1 or 0
