-- A replica that closes leaves at once, without waiting for its heartbeat to lapse.
--
-- Keys   meta, replicas, profiles, vanished, vanished-profiles, manifests
-- Args   the replica's id
-- Reply  nothing

local batch = require('lib.batch')
local clock = require('lib.clock')
local membership = require('fleet.membership')
local vanished = require('fleet.vanished')

local function leave(keys, _, id)
  local meta_key, replicas_key, profiles_key, vanished_key, vanished_profiles_key, manifests_key = unpack(keys)
  membership.remove_replica(meta_key, replicas_key, profiles_key, id, clock.redis_now)
  vanished.forget(vanished_key, vanished_profiles_key, id)
  redis.call('HDEL', manifests_key, id)
  return {}
end

return batch.run(leave)
