-- A replica has vanished if its heartbeat lapsed and it did not leave. It may be dead, or running without Redis.
--
-- vanished           sorted set: replica id, by when its heartbeat lapses
-- vanished-profiles  hash: replica id to its last profile
-- manifests          hash: the id of a live or vanished replica to its policy ids, separated by spaces

-- How long a vanished replica stays listed.
local KEPT_MS = 600000

local function forget(vanished_key, vanished_profiles_key, id)
  redis.call('ZREM', vanished_key, id)
  redis.call('HDEL', vanished_profiles_key, id)
end

return { KEPT_MS = KEPT_MS, forget = forget }
