-- These keys tell of rows that have now been deleted.
local args = arguments [[ life, sent_keys: [text] ]]

for _, key in ipairs(args.sent_keys) do redis.call('EXPIRE', key, args.life) end
