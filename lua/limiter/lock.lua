-- A lockout, of a subject or of one member.

local strings = require('limiter.strings')

-- expiry, when the lockout ends
local LOCK = '<I4i6'

-- Returns its length.
local function start(key, block_ms, now)
  strings.set(key, struct.pack(LOCK, strings.extend_expiry(key, 0, block_ms), now + block_ms))
  return block_ms
end

-- 0 if there has been none.
local function ends_at(key)
  local packed = strings.get(key)
  return packed and select(2, struct.unpack(LOCK, packed)) or 0
end

-- The time left, or 0. A lockout far longer than `block_ms` starts again: the clock has stepped back, or blockMs
-- was lowered.
local function left_ms(key, block_ms, peek, now)
  local ms = strings.get(key) and ends_at(key) - now or 0
  if ms <= 2 * block_ms then return math.max(ms, 0) end
  return peek and block_ms or start(key, block_ms, now)
end

return { start = start, ends_at = ends_at, left_ms = left_ms }
