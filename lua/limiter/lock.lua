-- A lockout. `index` is that of its key in KEYS.

--#include limiter/strings

-- expiry, when the lockout ends
local LOCK = '<I4i6'

local function lock(index, block_ms, now)
  local key = KEYS[index]
  written[key] = pack(LOCK, lasting(key, 0, block_ms), now + block_ms)
  return block_ms
end

-- A lock far longer than blockMs means that the clock has stepped back, or that blockMs was lowered.
local function locked_ms(index, block_ms, peek, now)
  local packed = written[KEYS[index]] or found[index]
  local left_ms = packed and select(2, unpack_struct(LOCK, packed)) - now or 0
  if left_ms <= 2 * block_ms then return math.max(left_ms, 0) end
  return peek and block_ms or lock(index, block_ms, now)
end
