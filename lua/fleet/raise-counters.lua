-- Raises a policy's counters to totals that Redis once had. A counter that is already higher stays as it is.
--
-- Keys   the policy's counters, and its recent traffic
-- Spec   policyTtlMs
-- Args   the totals, as text, by counter
-- Reply  nothing

local batch = require('lib.batch')
local traffic = require('fleet.traffic')

local function raise_counters(keys, spec, totals)
  local counters_key, recent_key = unpack(keys)

  for counter, total in pairs(totals) do
    local stored = tonumber(redis.call('HGET', counters_key, counter)) or 0
    if stored < tonumber(total) then
      redis.call('HSET', counters_key, counter, total)
      traffic.leave_out(recent_key, counter, tonumber(total) - stored)
    end
  end
  redis.call('PEXPIRE', counters_key, spec.policyTtlMs)
  return {}
end

return batch.run(raise_counters)
