-- Records that a replica declares a policy, adds its counts to the fleet's, and says how many replicas share it.
--
-- Keys   meta, replicas, names, seen, the policy's declarations, the policy's counters
-- Spec   id (the replica's), policyTtlMs
-- Args   policy ('<kind>:<encoded name>'), declaration (JSON), counts (since the last call, by counter)
-- Reply  the number of live replicas that declare the policy

--#include fleet/membership

local live

local function is_live(replicas_key, id)
  if not live then
    live = {}
    for _, member in ipairs(redis.call('ZRANGE', replicas_key, 0, -1)) do live[member] = true end
  end
  return live[id]
end

return run_batch(function(keys, spec, args)
  local meta_key, replicas_key, names_key, seen_key, declarations_key, counters_key = unpack(keys)

  if redis.call('HSET', declarations_key, spec.id, args.declaration) == 1 then announce_membership(meta_key) end
  redis.call('ZADD', names_key, 0, args.policy)
  redis.call('ZADD', seen_key, redis_now, args.policy)
  for counter, count in pairs(args.counts) do redis.call('HINCRBY', counters_key, counter, count) end
  redis.call('PEXPIRE', declarations_key, spec.policyTtlMs)
  redis.call('PEXPIRE', counters_key, spec.policyTtlMs)

  local declarers = 0
  for _, id in ipairs(redis.call('HKEYS', declarations_key)) do
    if id == spec.id or is_live(replicas_key, id) then
      declarers = declarers + 1
    else
      redis.call('HDEL', declarations_key, id)
    end
  end
  return { declarers }
end)
