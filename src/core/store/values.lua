local values = {}

-- Redis may write a large Lua number with an exponent, which no command takes for an integer.
function values.integer(number)
  return string.format('%d', number)
end

-- Redis's error, if that is what `redis.pcall` has returned.
function values.refusal(reply)
  return type(reply) == 'table' and reply.err or nil
end

return values
