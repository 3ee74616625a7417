-- Records that a replica declares a policy, or no longer does, and adds its counts to the fleet's.
--
-- Keys   meta, replicas, names, seen, the policy's declarations, the policy's counters;
--        then its recent and its day's traffic (see traffic.lua), if the counts are to be kept over time
-- Spec   id (the replica's), policyTtlMs
-- Args   policy ('<kind>:<encoded name>'), declaration (JSON; absent to withdraw it),
--        counts (since the last call, by counter)
-- Reply  nothing

local batch = require('lib.batch')
local clock = require('lib.clock')
local membership = require('fleet.membership')

local STEP_SECONDS = 5

-- Begins a step of traffic if one is due, and returns whether it did. Any other report costs one read.
local function keep_step(counters_key, recent_key, day_key, now)
  local start = math.floor(now / 1000 / STEP_SECONDS) * STEP_SECONDS
  local current = redis.call('LINDEX', recent_key, '0')
  if current and tonumber(current:match('^%d+')) == start then return false end
  require('fleet.traffic').begin_step(counters_key, recent_key, day_key, current, start)
  return true
end

local function register(keys, spec, args, now)
  local meta_key, replicas_key, names_key, seen_key, declarations_key, counters_key, recent_key, day_key = unpack(keys)
  local redis_now = clock.redis_now

  local has_changed = (redis.call('HGET', declarations_key, spec.id) or nil) ~= args.declaration
  if has_changed then
    if args.declaration then
      redis.call('HSET', declarations_key, spec.id, args.declaration)
    else
      redis.call('HDEL', declarations_key, spec.id)
    end
    membership.note_change(meta_key, replicas_key, redis_now)
  end
  redis.call('ZADD', names_key, '0', args.policy)
  redis.call('ZADD', seen_key, redis_now, args.policy)

  -- A busy policy's TTLs are renewed once a step, and whenever a key may have just been made.
  local renews_ttls = not recent_key or keep_step(counters_key, recent_key, day_key, now) or has_changed
  for counter, count in pairs(args.counts) do
    if redis.call('HINCRBY', counters_key, counter, count) == count then renews_ttls = true end
  end
  if renews_ttls then
    redis.call('PEXPIRE', declarations_key, spec.policyTtlMs)
    redis.call('PEXPIRE', counters_key, spec.policyTtlMs)
  end
  return {}
end

return batch.run(register)
