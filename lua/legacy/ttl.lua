--#include lib/clock

-- The TTL for state that matters for `ms` more. Redis expires keys on its own clock, which an injected one
-- does not move, so under an injected clock keys live at least an hour.
local MIN_TTL_MS = injected_now and 3600000 or 1

local function ttl_ms(ms)
  return ms > MIN_TTL_MS and ms or MIN_TTL_MS
end
