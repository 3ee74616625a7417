-- One replica's heartbeat. It also clears away, a few at a time, what has lapsed in the fleet's indexes.
--
-- Keys   meta, replicas, profiles, patches, names, seen, marks, mark-expiry, vanished, vanished-profiles, manifests
-- Spec   replicaTtlMs, policyTtlMs
-- Args   id, profile (JSON; absent for a client that declares nothing, which is not a replica),
--        manifest (see vanished.lua; absent unless it has changed), newDataId (random),
--        dataId and changes (as the caller last saw them; absent at first)
-- Reply  id of this data set, membership counter, patch revision, 1 if the replica was not a member until now,
--        the number of patches, the number of replicas, Redis's time, the number of operators' changes

--#include fleet/membership
--#include fleet/vanished

-- In a large fleet only one heartbeat in this time clears anything away. The others run half as many commands.
local REAP_INTERVAL_MS = 100

-- Numbers go to Redis as text here. It is slow to format them, and every replica runs this script each second.
local REAP_LIMIT = '100'

local function text(number)
  return string.format('%d', number)
end

local function due(key, at)
  return redis.call('ZRANGEBYSCORE', key, '-inf', text(at), 'LIMIT', '0', REAP_LIMIT)
end

-- Marks are described in marks.lua. A patch's mark lapses with the patch's last field, and the patch is then deleted.
local function reap_marks(marks_key, expiry_key, patches_key, now)
  for _, mark in ipairs(due(expiry_key, now)) do
    redis.call('ZREM', marks_key, mark)
    redis.call('ZREM', expiry_key, mark)
    local patched = mark:match('^([^:]+:[^:]+):patch$')
    if patched then redis.call('HDEL', patches_key, patched) end
  end
end

-- A policy that nobody declares any more is forgotten, unless an operator has set something on it.
local function reap_policies(meta_key, names_key, seen_key, marks_key, ttl_ms)
  for _, policy in ipairs(due(seen_key, redis_now - ttl_ms)) do
    if redis.call('ZRANGEBYLEX', marks_key, '[' .. policy .. ':', '(' .. policy .. ';', 'LIMIT', 0, 1)[1] then
      redis.call('ZADD', seen_key, redis_now, policy)
    else
      redis.call('ZREM', names_key, policy)
      redis.call('ZREM', seen_key, policy)
      redis.call('HDEL', meta_key, 'pruned:' .. policy)
    end
  end
end

-- Moves the replicas that have gone silent to `vanished`.
local function reap_replicas(keys, ttl_ms)
  local meta_key, replicas_key, profiles_key = unpack(keys)
  local vanished_key, vanished_profiles_key = unpack(keys, 9)

  local silent = due(replicas_key, redis_now)
  for _, id in ipairs(silent) do
    local lapses_at = redis.call('ZSCORE', replicas_key, id)
    local profile = redis.call('HGET', profiles_key, id)
    redis.call('ZADD', vanished_key, lapses_at, id)
    if profile then redis.call('HSET', vanished_profiles_key, id, profile) end
    remove_replica(meta_key, replicas_key, profiles_key, id)
  end
  if #silent > 0 then
    redis.call('PEXPIRE', vanished_key, ttl_ms)
    redis.call('PEXPIRE', vanished_profiles_key, ttl_ms)
  end
end

-- Forgets the vanished replicas that are back, and those that have been gone for long.
local function reap_vanished(replicas_key, vanished_key, vanished_profiles_key, manifests_key)
  if redis.call('EXISTS', vanished_key) == 0 then return end
  local newest = redis.call('ZRANGE', vanished_key, '-' .. REAP_LIMIT, '-1')
  for i, lapses_at in ipairs(redis.call('ZMSCORE', replicas_key, unpack(newest))) do
    local is_back = lapses_at and tonumber(lapses_at) > redis_now
    if is_back then forget_vanished(vanished_key, vanished_profiles_key, newest[i]) end
  end
  for _, id in ipairs(due(vanished_key, redis_now - VANISHED_KEPT_MS)) do
    forget_vanished(vanished_key, vanished_profiles_key, id)
    if not redis.call('ZSCORE', replicas_key, id) then redis.call('HDEL', manifests_key, id) end
  end
end

local function reap(keys, spec, now)
  local meta_key, replicas_key, _, patches_key, names_key, seen_key, marks_key, mark_expiry_key = unpack(keys)
  reap_replicas(keys, spec.policyTtlMs)
  reap_vanished(replicas_key, unpack(keys, 9))
  reap_marks(marks_key, mark_expiry_key, patches_key, now)
  reap_policies(meta_key, names_key, seen_key, marks_key, spec.policyTtlMs)
  if redis.call('ZCARD', replicas_key) > SMALL_FLEET then redis.call('HSET', meta_key, 'reapedAt', text(redis_now)) end
end

local function read_meta(meta_key)
  local fields = redis.call('HMGET', meta_key, 'id', 'membership', 'revision', 'changes', 'announceAt', 'reapedAt')
  return {
    id = fields[1],
    membership = tonumber(fields[2]) or 0,
    revision = tonumber(fields[3]) or 0,
    changes = tonumber(fields[4]) or 0,
    announce_at = tonumber(fields[5]),
    reaped_at = tonumber(fields[6]) or 0,
  }
end

-- Data that has gone back to an earlier state gets a new id, so that every replica treats it as lost.
-- Each replica reports the same loss, and only the first report sets its time.
local function note_loss(meta_key, meta, args)
  if meta.id == args.dataId then redis.call('HSET', meta_key, 'id', args.newDataId) end
  if redis.call('HGET', meta_key, 'lostId') == args.dataId then return end
  redis.call('HSET', meta_key, 'lostId', args.dataId, 'lostAt', text(redis_now))
end

return run_batch(function(keys, spec, args, now)
  local meta_key, replicas_key, profiles_key, patches_key = unpack(keys)
  local manifests_key = keys[11]

  local meta = read_meta(meta_key)
  local lost = args.dataId and (meta.id ~= args.dataId or meta.changes < args.changes)
  local reaping = lost or not meta.id or math.abs(redis_now - meta.reaped_at) >= REAP_INTERVAL_MS
  if reaping then
    redis.call('HSETNX', meta_key, 'id', args.newDataId)
    if lost then note_loss(meta_key, meta, args) end
    reap(keys, spec, now)
  end

  local joined = 0
  if args.profile then
    joined = redis.call('ZADD', replicas_key, text(redis_now + spec.replicaTtlMs), args.id)
    redis.call('HSET', profiles_key, args.id, args.profile)
    if args.manifest then redis.call('HSET', manifests_key, args.id, args.manifest) end
    if reaping or joined == 1 or args.manifest then
      local ttl = text(spec.policyTtlMs)
      for _, key in ipairs({ replicas_key, profiles_key, manifests_key }) do redis.call('PEXPIRE', key, ttl) end
    end
    if joined == 1 then note_membership_change(meta_key, replicas_key) end
  end

  if lost or membership_changed or not meta.id then meta = read_meta(meta_key) end
  if meta.announce_at then announce_if_due(meta_key, meta.announce_at) end
  local patches, replicas = redis.call('HLEN', patches_key), redis.call('ZCARD', replicas_key)
  return { meta.id, meta.membership, meta.revision, joined, patches, replicas, redis_now, meta.changes }
end)
