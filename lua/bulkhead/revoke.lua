-- Takes a permit from its holder, and leaves a tombstone so that the holder cannot ask for it again.
--
-- Keys   see state.lua
-- Args   name (for messages), id
-- Reply  1 if the permit was held, else 0

--#include bulkhead/state

-- Long enough for a holder that is paused or cut off to come back and find it.
local TOMBSTONE_MS = 24 * 3600 * 1000

return run_batch(function(keys, _, args, now)
  local bulkhead = open(keys)
  reap(bulkhead, now)
  if redis.call('HEXISTS', bulkhead.holders, args.id) == 0 then return { 0 } end

  redis.call('ZADD', bulkhead.revoked, now + TOMBSTONE_MS, args.id)
  redis.call('ZREMRANGEBYSCORE', bulkhead.revoked, '-inf', now)
  redis.call('PEXPIRE', bulkhead.revoked, TOMBSTONE_MS)
  remove(bulkhead, { args.id })

  -- Only the replicas know their cap, so the first waiter is woken to claim the place.
  wake(args.name, { args.id, redis.call('ZRANGE', bulkhead.queue, 0, 0)[1] })
  return { 1 }
end)
