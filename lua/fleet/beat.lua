-- One replica's heartbeat. It also notices that Redis has lost data, and clears away what has lapsed (reap.lua).
--
-- Keys   meta, replicas, profiles, patches, names, seen, marks, mark-expiry, vanished, vanished-profiles, manifests
-- Spec   replicaTtlMs, policyTtlMs
-- Args   id, profile (JSON; absent for a client that declares nothing, which is not a replica),
--        manifest (see vanished.lua; absent unless it has changed), newDataId (random),
--        dataId and changes (as the caller last saw them; absent at first)
-- Reply  id of this data set, membership counter, patch revision, 1 if the replica was not a member until now,
--        the number of patches, the number of replicas, Redis's time, the number of operators' changes

local batch = require('lib.batch')
local clock = require('lib.clock')
local membership = require('fleet.membership')

-- In a large fleet only one heartbeat in this time clears anything away. The others run half as many commands.
local REAP_INTERVAL_MS = 100

local function name_keys(list)
  return {
    meta = list[1],
    replicas = list[2],
    profiles = list[3],
    patches = list[4],
    names = list[5],
    seen = list[6],
    marks = list[7],
    mark_expiry = list[8],
    vanished = list[9],
    vanished_profiles = list[10],
    manifests = list[11],
  }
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

-- Redis is slow to format a number itself, and every replica runs this script each second.
local function text(number)
  return string.format('%d', number)
end

-- Data that has gone back to an earlier state gets a new id, so that every replica treats it as lost.
-- Each replica reports the same loss, and only the first report sets its time.
local function note_loss(meta_key, meta, args, redis_now)
  if meta.id == args.dataId then redis.call('HSET', meta_key, 'id', args.newDataId) end
  if redis.call('HGET', meta_key, 'lostId') == args.dataId then return end
  redis.call('HSET', meta_key, 'lostId', args.dataId, 'lostAt', text(redis_now))
end

-- Returns 1 if the replica was not a member until now, else 0. TTLs need not be renewed by every heartbeat.
local function renew_replica(keys, spec, args, renew_ttls, redis_now)
  local joined = redis.call('ZADD', keys.replicas, text(redis_now + spec.replicaTtlMs), args.id)
  redis.call('HSET', keys.profiles, args.id, args.profile)
  if args.manifest then redis.call('HSET', keys.manifests, args.id, args.manifest) end
  if renew_ttls or joined == 1 or args.manifest then
    local ttl_ms = text(spec.policyTtlMs)
    redis.call('PEXPIRE', keys.replicas, ttl_ms)
    redis.call('PEXPIRE', keys.profiles, ttl_ms)
    redis.call('PEXPIRE', keys.manifests, ttl_ms)
  end
  if joined == 1 then membership.note_change(keys.meta, keys.replicas, redis_now) end
  return joined
end

local function beat(key_list, spec, args, now)
  local keys, redis_now = name_keys(key_list), clock.redis_now

  local meta = read_meta(keys.meta)
  local is_lost = args.dataId and (meta.id ~= args.dataId or meta.changes < args.changes)
  local is_reaping = is_lost or not meta.id or math.abs(redis_now - meta.reaped_at) >= REAP_INTERVAL_MS
  if is_reaping then
    redis.call('HSETNX', keys.meta, 'id', args.newDataId)
    if is_lost then note_loss(keys.meta, meta, args, redis_now) end
    require('fleet.reap').run(keys, spec.policyTtlMs, now, redis_now)
    local is_large = redis.call('ZCARD', keys.replicas) > membership.SMALL_FLEET
    if is_large then redis.call('HSET', keys.meta, 'reapedAt', text(redis_now)) end
  end

  local joined = args.profile and renew_replica(keys, spec, args, is_reaping, redis_now) or 0

  if is_lost or membership.has_changed() or not meta.id then meta = read_meta(keys.meta) end
  if meta.announce_at then membership.announce_if_due(keys.meta, meta.announce_at, redis_now) end
  local patch_count = redis.call('HLEN', keys.patches)
  local fleet_size = redis.call('ZCARD', keys.replicas)
  return { meta.id, meta.membership, meta.revision, joined, patch_count, fleet_size, redis_now, meta.changes }
end

return batch.run(beat)
