-- Moves some of the held jobs of a class to the front of their queue. Returns 1 if more are to go.
-- The newest goes first, while a fetch takes the oldest from the other end, so their order stays throughout.
local args = arguments [[ class, queue ]]
local held = require 'limits/held'

local class, name = args.class, args.queue
local steps_left, bytes_left = 500, 1048576

if held.pauses().classes[class] then return 0 end
local first, rest = held.keys(class, name)
for _, key in ipairs({rest, first}) do
  while steps_left > 0 and bytes_left > 0 do
    local payload = redis.call('LMOVE', key, KEY.QUEUE_PREFIX .. name, 'LEFT', 'RIGHT')
    if not payload then break end
    steps_left, bytes_left = steps_left - 1, bytes_left - #payload
  end
end
return held.front(class, name) and 1 or 0
