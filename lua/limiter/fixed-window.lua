-- A counter that starts again each window.
--
-- start  when the window began
-- used   units spent in it; above the limit is debt, which ends with the window

--#include limiter/algorithms

-- expiry, start, used, mark
local WINDOW = '<I4i6I4I4'

local window = { keep = keep_string }

function window.load(state, key, packed, rule, now)
  local window_ms, expiry, start, used, mark = rule.windowMs, 0, nil, nil, nil
  if packed then expiry, start, used, mark = unpack_struct(WINDOW, packed) end
  local over = not packed or now >= start + window_ms
  local rebased = not over and start > now + window_ms
  if over or rebased then start = rule.aligned and now - now % window_ms or now end
  if over then used, mark = 0, new_mark() end
  state.key, state.packed, state.expiry, state.rebased = key, packed, expiry, rebased
  state.start, state.used, state.mark = start, used, mark
end

function window.wait_ms(state, rule, _, now)
  return state.start + rule.windowMs - now
end

function window.reset_ms(state, rule, now)
  return state.used > 0 and state.start + rule.windowMs - now or 0
end

function window.charge(state, rule, cost, now)
  local key, start, used = state.key, state.start, state.used + cost
  local left_ms = start + rule.windowMs - now
  state.used = used
  written[key] = pack(WINDOW, lasting(key, state.expiry, left_ms), start, used, state.mark)
  return used > 0 and left_ms or 0
end

function window.refund(state, rule, amount, receipt, now)
  if receipt.mark == state.mark then window.charge(state, rule, -math.min(amount, state.used), now) end
end
