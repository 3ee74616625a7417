-- A counter that starts again each window, as an algorithm of algorithms.lua. take-plain.lua repeats the usual case,
-- for speed.
--
-- start  when the window began
-- used   units spent in it; above the limit is debt, which ends with the window

local charge_ids = require('limiter.charge-id')
local strings = require('limiter.strings')

local pack, unpack_struct = struct.pack, struct.unpack

-- expiry, start, used, charge id
local FORMAT, SIZE = '<I4i6I4I4', 18

local window = { size = SIZE, keep = strings.keep }

function window.load(key, rule, now)
  local packed, window_ms = strings.get(key), rule.windowMs
  local expiry, start, used, charge_id = 0, 0, 0, 0
  if packed then expiry, start, used, charge_id = unpack_struct(FORMAT, packed) end

  local over = not packed or now >= start + window_ms
  local rebased = not over and start > now + window_ms
  if over or rebased then start = rule.aligned and now - now % window_ms or now end
  if over then used, charge_id = 0, charge_ids.new() end
  return {
    algorithm = window, key = key, used = used, charge_id = charge_id,
    expiry = expiry, rebased = rebased, start = start,
  }
end

function window.wait_ms(state, rule, _, now)
  return state.start + rule.windowMs - now
end

function window.reset_ms(state, rule, now)
  return state.used > 0 and state.start + rule.windowMs - now or 0
end

function window.charge(state, rule, cost, now)
  state.used = state.used + cost
  local expiry = strings.extend_expiry(state.key, state.expiry, state.start + rule.windowMs - now)
  local value = pack(FORMAT, expiry, state.start, state.used, state.charge_id)
  strings.set(state.key, value, rule.note)
  return window.reset_ms(state, rule, now)
end

function window.refund(state, rule, amount, correction, now)
  if correction.chargeId == state.charge_id then window.charge(state, rule, -math.min(amount, state.used), now) end
end

return window
