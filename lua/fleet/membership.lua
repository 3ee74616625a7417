--#include lib/publish

-- Notes that the set of replicas, or of some policy's declarers, has changed, so that replicas recount their shares.
local announced = false
local function announce_membership(meta_key)
  if announced then return end
  announced = true
  redis.call('HINCRBY', meta_key, 'membership', 1)
  publish({ type = 'fleet' })
end

local function remove_replica(meta_key, replicas_key, profiles_key, id)
  redis.call('ZREM', replicas_key, id)
  redis.call('HDEL', profiles_key, id)
  announce_membership(meta_key)
end
