-- A counter that starts again each window.
--
-- start  when the window began
-- used   units spent in it; above the limit is debt, which ends with the window
-- The window length it was written under is stored too: the TTL depends on it.

--#include limiter/shared

local WINDOW = '<i6I4I5I4'

local window = {}

local function window_start(rule, now)
  return rule.aligned and now - now % rule.windowMs or now
end

function window.load(key, rule, now)
  local packed = stored[key]
  if packed then
    local start, used, window_ms, mark = struct.unpack(WINDOW, packed)
    local rebased = stepped_far_back(start, rule, now)
    if rebased then start = window_start(rule, now) end
    if now < start + rule.windowMs then
      return { key = key, start = start, used = used, mark = mark, rebased = rebased, retimed = window_ms ~= rule.windowMs }
    end
  end
  return { key = key, start = window_start(rule, now), used = 0, mark = new_mark() }
end

function window.wait_ms(state, rule, _, now)
  return state.start + rule.windowMs - now
end

function window.reset_ms(state, rule, now)
  return state.used > 0 and state.start + rule.windowMs - now or 0
end

function window.charge(state, rule, cost, now)
  state.used = state.used + cost
  local left_ms = state.start + rule.windowMs - now
  store(state.key, struct.pack(WINDOW, state.start, state.used, rule.windowMs, state.mark), left_ms)
  return state.used > 0 and left_ms or 0
end

function window.refund(state, rule, amount, receipt, now)
  if receipt.mark == state.mark then window.charge(state, rule, -math.min(amount, state.used), now) end
end
