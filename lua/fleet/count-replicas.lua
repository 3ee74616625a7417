-- Counts the replicas that declare each of some policies, and removes the declarations of replicas that have gone.
--
-- Finding those reads every declarer of a policy. So for a policy with many, one caller does it for the whole fleet,
-- and notes in meta's `pruned:<policy>` the membership counter and the time.
--
-- Keys   meta, replicas, then each policy's declarations
-- Args   id (the caller's), policies (in the order of their keys)
-- Reply  for each policy: the count, then 1 if it is exact, or 0 if it may include replicas that have gone

local batch = require('lib.batch')
local clock = require('lib.clock')
local membership = require('fleet.membership')

-- The pause between two prunings of a policy grows with its declarers, so pruning takes a fixed part of Redis's time.
local PAUSE_MS_PER_DECLARER = 5
-- A call starts on no further large policy once it has read this many declarers.
local MAX_DECLARERS_READ = 1000
local IDS_PER_COMMAND = 500

-- Returns how many declarers are left. The caller may have declared the policy ahead of its first heartbeat.
local function prune(declarations_key, replicas_key, caller)
  local ids = redis.call('HKEYS', declarations_key)
  local left = #ids
  for first = 1, #ids, IDS_PER_COMMAND do
    local last, gone = math.min(first + IDS_PER_COMMAND - 1, #ids), {}
    for i, score in ipairs(redis.call('ZMSCORE', replicas_key, unpack(ids, first, last))) do
      local id = ids[first + i - 1]
      if not score and id ~= caller then gone[#gone + 1] = id end
    end
    if #gone > 0 then left = left - redis.call('HDEL', declarations_key, unpack(gone)) end
  end
  return left
end

local function count_replicas(keys, _, args)
  local meta_key, replicas_key = keys[1], keys[2]
  local redis_now = clock.redis_now

  local fields = {}
  for i, policy in ipairs(args.policies) do fields[i] = 'pruned:' .. policy end
  local last_prunings = redis.call('HMGET', meta_key, unpack(fields))
  local version = redis.call('HGET', meta_key, 'membership') or '0'
  local fleet_size = redis.call('ZCARD', replicas_key)
  local declarers_read = 0

  local function count(declarations_key, field, last_pruning)
    local declarers = redis.pcall('HLEN', declarations_key)
    -- A foreign value in one policy's key must not hold up the others. Registering the policy reports it.
    if type(declarers) ~= 'number' then return 0, true end
    if declarers <= membership.SMALL_FLEET then return prune(declarations_key, replicas_key, args.id), true end

    local pruned_version, pruned_at = string.match(last_pruning or '', '^(%d+) (%d+)')
    if pruned_version == version then return declarers, true end
    local pausing = pruned_at and math.abs(redis_now - pruned_at) < declarers * PAUSE_MS_PER_DECLARER
    if pausing or declarers_read >= MAX_DECLARERS_READ then return math.min(declarers, fleet_size), false end

    declarers_read = declarers_read + declarers
    local left = prune(declarations_key, replicas_key, args.id)
    redis.call('HSET', meta_key, field, version .. ' ' .. redis_now)
    return left, true
  end

  local reply = {}
  for i, field in ipairs(fields) do
    local declarers, exact = count(keys[2 + i], field, last_prunings[i])
    reply[2 * i - 1], reply[2 * i] = declarers, exact and 1 or 0
  end
  return reply
end

return batch.run(count_replicas)
