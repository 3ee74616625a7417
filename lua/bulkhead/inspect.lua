-- Counts a bulkhead's live holders and waiters. It promotes nobody: only the replicas know their cap.
--
-- Keys   see state.lua
-- Args   about how many holders to list
-- Reply  active, queued, then for each holder listed: permit id, when it was granted, when its lease runs out

--#include bulkhead/state

return run_batch(function(keys, _, wanted, now)
  local bulkhead = open(keys)
  reap(bulkhead, now)

  local reply = { bulkhead.active, bulkhead.queued }
  if wanted == 0 then return reply end
  local fields = redis.call('HSCAN', bulkhead.holders, 0, 'COUNT', wanted)[2]
  for i = 1, #fields, 2 do
    table.insert(reply, fields[i])
    table.insert(reply, fields[i + 1])
    table.insert(reply, redis.call('ZSCORE', bulkhead.leases, fields[i]) or now)
  end
  return reply
end)
