-- Records that a replica declares a policy, or no longer does, and adds its counts to the fleet's.
--
-- Keys   meta, replicas, names, seen, the policy's declarations, the policy's counters
-- Spec   id (the replica's), policyTtlMs
-- Args   policy ('<kind>:<encoded name>'), declaration (JSON; absent to withdraw it),
--        counts (since the last call, by counter)
-- Reply  nothing

local batch = require('lib.batch')
local clock = require('lib.clock')
local membership = require('fleet.membership')

local function register(keys, spec, args)
  local meta_key, replicas_key, names_key, seen_key, declarations_key, counters_key = unpack(keys)
  local redis_now = clock.redis_now

  local stored = redis.call('HGET', declarations_key, spec.id) or nil
  if stored ~= args.declaration then
    if args.declaration then
      redis.call('HSET', declarations_key, spec.id, args.declaration)
    else
      redis.call('HDEL', declarations_key, spec.id)
    end
    membership.note_change(meta_key, replicas_key, redis_now)
  end
  redis.call('PEXPIRE', declarations_key, spec.policyTtlMs)
  redis.call('ZADD', names_key, '0', args.policy)
  redis.call('ZADD', seen_key, redis_now, args.policy)
  for counter, count in pairs(args.counts) do redis.call('HINCRBY', counters_key, counter, count) end
  redis.call('PEXPIRE', counters_key, spec.policyTtlMs)
  return {}
end

return batch.run(register)
