-- One replica's heartbeat. It also clears away, a few at a time, what has lapsed in the fleet's indexes.
--
-- Keys   meta, replicas, profiles, names, seen, marks, mark-expiry, patches
-- Spec   replicaTtlMs, policyTtlMs
-- Args   id, profile (JSON; absent for a client that declares nothing, which is not a replica), dataId (random)
-- Reply  id of this data set, membership counter, patch revision, 1 if the replica was not a member until now,
--        the number of patches, the number of replicas, Redis's time

--#include fleet/membership

local REAP_LIMIT = 100

local function due(key, at)
  return redis.call('ZRANGEBYSCORE', key, '-inf', at, 'LIMIT', 0, REAP_LIMIT)
end

-- A patch's mark lapses with its last field, and takes the patch with it.
local function reap_marks(marks_key, expiry_key, patches_key, now)
  for _, mark in ipairs(due(expiry_key, now)) do
    redis.call('ZREM', marks_key, mark)
    redis.call('ZREM', expiry_key, mark)
    local patched = mark:match('^([^:]+:[^:]+):patch$')
    if patched then redis.call('HDEL', patches_key, patched) end
  end
end

-- A policy that nobody declares any more is forgotten, unless an operator has set something on it.
local function reap_policies(names_key, seen_key, marks_key, ttl_ms)
  for _, policy in ipairs(due(seen_key, redis_now - ttl_ms)) do
    if redis.call('ZRANGEBYLEX', marks_key, '[' .. policy .. ':', '(' .. policy .. ';', 'LIMIT', 0, 1)[1] then
      redis.call('ZADD', seen_key, redis_now, policy)
    else
      redis.call('ZREM', names_key, policy)
      redis.call('ZREM', seen_key, policy)
    end
  end
end

return run_batch(function(keys, spec, args, now)
  local meta_key, replicas_key, profiles_key, names_key, seen_key, marks_key, mark_expiry_key, patches_key = unpack(keys)

  redis.call('HSETNX', meta_key, 'id', args.dataId)
  for _, id in ipairs(due(replicas_key, redis_now)) do remove_replica(meta_key, replicas_key, profiles_key, id) end
  reap_marks(marks_key, mark_expiry_key, patches_key, now)
  reap_policies(names_key, seen_key, marks_key, spec.policyTtlMs)

  local joined = 0
  if args.profile then
    joined = redis.call('ZADD', replicas_key, redis_now + spec.replicaTtlMs, args.id)
    redis.call('HSET', profiles_key, args.id, args.profile)
    redis.call('PEXPIRE', replicas_key, spec.policyTtlMs)
    redis.call('PEXPIRE', profiles_key, spec.policyTtlMs)
  end

  local meta = redis.call('HMGET', meta_key, 'id', 'membership', 'revision')
  local patches, replicas = redis.call('HLEN', patches_key), redis.call('ZCARD', replicas_key)
  return { meta[1], tonumber(meta[2]) or 0, tonumber(meta[3]) or 0, joined, patches, replicas, redis_now }
end)
