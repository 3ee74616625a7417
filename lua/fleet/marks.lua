-- A mark is an entry in the index of what operators have set: patches, holds, overrides and bans.
-- Each is '<policy>:<what>[:<encoded subject>]'. `keys` has the fields marks, mark_expiry, names and seen.

-- For a script whose first four keys are those, in that order.
local function name_keys(list)
  return { marks = list[1], mark_expiry = list[2], names = list[3], seen = list[4] }
end

-- `expires_at` is nil for a mark that stays until it is removed. A marked policy is always listed.
local function set(keys, policy, mark, expires_at, redis_now)
  redis.call('ZADD', keys.marks, 0, mark)
  if expires_at then
    redis.call('ZADD', keys.mark_expiry, expires_at, mark)
  else
    redis.call('ZREM', keys.mark_expiry, mark)
  end
  redis.call('ZADD', keys.names, 0, policy)
  redis.call('ZADD', keys.seen, 'NX', redis_now, policy)
end

local function remove(keys, mark)
  redis.call('ZREM', keys.marks, mark)
  redis.call('ZREM', keys.mark_expiry, mark)
end

-- In ASCII, the semicolon follows the colon, so the range holds exactly this policy's marks.
local function has_any(marks_key, policy)
  return #redis.call('ZRANGEBYLEX', marks_key, '[' .. policy .. ':', '(' .. policy .. ';', 'LIMIT', 0, 1) > 0
end

return { name_keys = name_keys, set = set, remove = remove, has_any = has_any }
