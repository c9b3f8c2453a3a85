-- Changes each key, so that Redis tells the capsule that tracks it, and leaves nothing behind.
local args = arguments [[ @only_declared_keys, wake_keys: [key] ]]

for _, key in ipairs(args.wake_keys) do
  redis.call('SET', key, 1)
  redis.call('DEL', key)
end
