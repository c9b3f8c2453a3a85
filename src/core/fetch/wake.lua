-- Changes each key, so that Redis tells the capsule that tracks it, and leaves nothing behind.
for _, key in ipairs(KEYS) do
  redis.call('SET', key, 1)
  redis.call('DEL', key)
end
