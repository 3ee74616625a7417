-- Counts a bulkhead's live holders and waiters. It promotes nobody: only the replicas know their cap.
--
-- Keys   the bulkhead: see state.lua
-- Args   the most holders to list, oldest first
-- Reply  active, queued, then for each holder listed: permit id, when it was granted, when its lease runs out

--#include bulkhead/leases

return run_batch(function(keys, _, wanted, now)
  local key = keys[1]
  reap(key, now)

  local reply = { count_on(key, HOLDERS), count_on(key, QUEUE) }
  for _, id in ipairs(first_on(key, HOLDERS, wanted)) do
    local scores = redis.call('ZMSCORE', key, id, lease_of(id))
    table.insert(reply, id)
    table.insert(reply, scores[1] - HOLDERS)
    table.insert(reply, scores[2] - LEASES)
  end
  return reply
end)
