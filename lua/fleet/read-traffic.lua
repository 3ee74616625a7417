-- Reads a policy's traffic, and changes nothing.
--
-- Keys   the policy's counters, recent traffic and day's traffic: see traffic.lua
-- Args   byMinute (read the day's list), count (the most entries to read from the list)
-- Reply  now, then entries with counts, newest first. The first is the step in progress

local batch = require('lib.batch')
local traffic = require('fleet.traffic')

return batch.run(function(keys, _, args, now)
  local counters_key, recent_key, day_key = unpack(keys)

  local ended = args.byMinute and redis.call('LRANGE', day_key, 0, args.count - 1)
    or redis.call('LRANGE', recent_key, 1, args.count)
  local current = traffic.current_step(counters_key, recent_key)
  if current then table.insert(ended, 1, current) end
  return { now, unpack(ended) }
end)
