-- A replica that closes leaves at once, without waiting for its heartbeat to lapse.
--
-- Keys   meta, replicas, profiles
-- Args   the replica's id
-- Reply  nothing

--#include fleet/membership

return run_batch(function(keys, _, id)
  local meta_key, replicas_key, profiles_key = unpack(keys)
  remove_replica(meta_key, replicas_key, profiles_key, id)
  return {}
end)
