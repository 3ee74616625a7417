-- Replaces one replica's report of a bulkhead's busy subjects, and clears away a few reports that have lapsed.
--
-- Keys   the bulkhead's reports (hash: replica id to its report), and their expiry (sorted set: replica id, by when)
-- Args   id (the replica's), report (JSON; absent if it has no busy subject any more), ttlMs
-- Reply  nothing

local batch = require('lib.batch')
local clock = require('lib.clock')

local function report_busy(keys, _, args)
  local reports_key, expiry_key = unpack(keys)
  local redis_now = clock.redis_now

  if args.report then
    redis.call('HSET', reports_key, args.id, args.report)
    redis.call('ZADD', expiry_key, redis_now + args.ttlMs, args.id)
    -- Another replica may declare a longer lease.
    local ttl_ms = math.max(args.ttlMs, redis.call('PTTL', reports_key))
    redis.call('PEXPIRE', reports_key, ttl_ms)
    redis.call('PEXPIRE', expiry_key, ttl_ms)
  end

  local gone = redis.call('ZRANGEBYSCORE', expiry_key, '-inf', redis_now, 'LIMIT', 0, 100)
  if not args.report then gone[#gone + 1] = args.id end
  if #gone > 0 then
    redis.call('HDEL', reports_key, unpack(gone))
    redis.call('ZREM', expiry_key, unpack(gone))
  end
  return {}
end

return batch.run(report_busy)
