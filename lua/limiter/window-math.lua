-- The arithmetic of a counter that starts again each window.
--
-- start  when the window began
-- used   units spent in it; above the limit is debt, which ends with the window

local charge_ids = require('limiter.charge-id')

-- expiry, start, used, charge id
local FORMAT, SIZE = '<I4i6I4I4', 18

local unpack_struct = struct.unpack

-- The window that `now` is in, from its key's value if it has one. algorithms.lua explains `rebased`.
local function read(packed, window_ms, aligned, now)
  local expiry, start, used, charge_id = 0, 0, 0, 0
  if packed then expiry, start, used, charge_id = unpack_struct(FORMAT, packed) end

  local over = not packed or now >= start + window_ms
  local rebased = not over and start > now + window_ms
  if over or rebased then start = aligned and now - now % window_ms or now end
  if over then used, charge_id = 0, charge_ids.new() end
  return expiry, start, used, charge_id, rebased
end

return { FORMAT = FORMAT, SIZE = SIZE, read = read }
