-- One reading of Redis's clock for the whole script, and the two times that every script is sent. See batch.lua.

local time = redis.call('TIME')
local seconds, microseconds = time[1] + 0, time[2] + 0
local redis_now = seconds * 1000 + (microseconds - microseconds % 1000) / 1000
local deadline, injected_now, after_times = struct.unpack('<i6i6', ARGV[1])

-- Redis expires keys on its own clock, which an injected one does not move. So under an injected clock, keys live at
-- least an hour.
local min_ttl_ms = injected_now < 0 and 1 or 3600000

-- The TTL for state that matters for `ms` more.
local function ttl_ms(ms)
  return ms > min_ttl_ms and ms or min_ttl_ms
end

return {
  -- The time to decide at, in ms: the injected clock's, or else Redis's.
  now = injected_now < 0 and redis_now or injected_now,
  -- Redis's own time, in ms and in microseconds. Deadlines and expiries are measured by it.
  redis_now = redis_now,
  redis_now_us = seconds * 1000000 + microseconds,
  -- The callers may have been answered without Redis by now, so the script must change nothing.
  past_deadline = redis_now >= deadline,
  min_ttl_ms = min_ttl_ms,
  ttl_ms = ttl_ms,
  -- Where ARGV[1] goes on after the two times.
  after_times = after_times,
}
