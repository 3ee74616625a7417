-- Clears away what has lapsed in the fleet's indexes, a few entries at a time. `keys` are beat.lua's, by name.

local marks = require('fleet.marks')
local membership = require('fleet.membership')
local vanished = require('fleet.vanished')

-- The most entries of each index that one call removes. It is text, because Redis is slow to format a number.
local LIMIT = '100'

-- The members of a sorted set whose time has come by `at`.
local function due(key, at)
  return redis.call('ZRANGEBYSCORE', key, '-inf', string.format('%d', at), 'LIMIT', '0', LIMIT)
end

-- Moves the replicas that have gone silent to `vanished`.
local function reap_replicas(keys, ttl_ms, redis_now)
  local silent = due(keys.replicas, redis_now)
  for _, id in ipairs(silent) do
    local lapsed_at = redis.call('ZSCORE', keys.replicas, id)
    local profile = redis.call('HGET', keys.profiles, id)
    redis.call('ZADD', keys.vanished, lapsed_at, id)
    if profile then redis.call('HSET', keys.vanished_profiles, id, profile) end
    membership.remove_replica(keys.meta, keys.replicas, keys.profiles, id, redis_now)
  end
  if #silent > 0 then
    redis.call('PEXPIRE', keys.vanished, ttl_ms)
    redis.call('PEXPIRE', keys.vanished_profiles, ttl_ms)
  end
end

-- Forgets the vanished replicas that are back, and those that have been gone for long.
local function reap_vanished(keys, redis_now)
  if redis.call('EXISTS', keys.vanished) == 0 then return end
  local newest = redis.call('ZRANGE', keys.vanished, '-' .. LIMIT, '-1')
  for i, lapses_at in ipairs(redis.call('ZMSCORE', keys.replicas, unpack(newest))) do
    local is_back = lapses_at and tonumber(lapses_at) > redis_now
    if is_back then vanished.forget(keys.vanished, keys.vanished_profiles, newest[i]) end
  end
  for _, id in ipairs(due(keys.vanished, redis_now - vanished.KEPT_MS)) do
    vanished.forget(keys.vanished, keys.vanished_profiles, id)
    if not redis.call('ZSCORE', keys.replicas, id) then redis.call('HDEL', keys.manifests, id) end
  end
end

-- A patch's mark lapses with the patch's last field, and the patch is then deleted.
local function reap_marks(keys, now)
  for _, mark in ipairs(due(keys.mark_expiry, now)) do
    marks.remove(keys, mark)
    local patched_policy = mark:match('^([^:]+:[^:]+):patch$')
    if patched_policy then redis.call('HDEL', keys.patches, patched_policy) end
  end
end

-- A policy that nobody declares any more is forgotten, unless an operator has set something on it.
local function reap_policies(keys, ttl_ms, redis_now)
  for _, policy in ipairs(due(keys.seen, redis_now - ttl_ms)) do
    if marks.has_any(keys.marks, policy) then
      redis.call('ZADD', keys.seen, redis_now, policy)
    else
      redis.call('ZREM', keys.names, policy)
      redis.call('ZREM', keys.seen, policy)
      redis.call('HDEL', keys.meta, 'pruned:' .. policy)
    end
  end
end

-- Marks lapse by `now`, which a test may inject. Everything else lapses by Redis's own time.
local function run(keys, policy_ttl_ms, now, redis_now)
  reap_replicas(keys, policy_ttl_ms, redis_now)
  reap_vanished(keys, redis_now)
  reap_marks(keys, now)
  reap_policies(keys, policy_ttl_ms, redis_now)
end

return { run = run }
