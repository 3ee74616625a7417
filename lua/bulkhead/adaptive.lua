-- Wraps a sync script's handler for a bulkhead with `adaptive: true`.
--
-- Keys   also the cap: see cap.lua
-- Spec   also minConcurrent
-- Args   also sample, if calls have ended: see `observe` in cap.lua
-- Reply  the cap before any bounds, and then the handler's own

local bands = require('bulkhead.bands')
local caps = require('bulkhead.cap')
local members = require('bulkhead.members')

local HOLDERS = bands.HOLDERS

local function wrap(handle)
  return function(keys, spec, args, now)
    local cap = caps.load(keys[2], now)
    -- A subject's own maxConcurrent may be above the bulkhead's. One that is lower only limits this call.
    local highest = math.max(spec.maxConcurrent, args.maxConcurrent or 0)
    local bounds = { minConcurrent = spec.minConcurrent, maxConcurrent = highest }
    if args.sample then
      local in_use = members.count_between(keys[1], HOLDERS + now + 1, HOLDERS + bands.WIDTH - 1)
      caps.observe(cap, bounds, args.sample, in_use, now)
      caps.save(keys[2], cap)
    end
    args.limit = caps.limit_of(cap, bounds)
    return { caps.learned_limit(cap), unpack(handle(keys, spec, args, now)) }
  end
end

return { wrap = wrap }
