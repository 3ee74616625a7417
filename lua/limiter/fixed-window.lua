-- A fixed window, as an algorithm of algorithms.lua. Its state has the fields that window-math.lua describes.

local strings = require('limiter.strings')
local window_math = require('limiter.window-math')

local window = { size = window_math.SIZE, keep = strings.keep }

function window.load(key, rule, now)
  local expiry, start, used, charge_id, rebased = window_math.read(strings.get(key), rule.windowMs, rule.aligned, now)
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
  local value = struct.pack(window_math.FORMAT, expiry, state.start, state.used, state.charge_id)
  strings.set(state.key, value, rule.plan)
  return window.reset_ms(state, rule, now)
end

function window.refund(state, rule, amount, correction, now)
  if correction.chargeId == state.charge_id then window.charge(state, rule, -math.min(amount, state.used), now) end
end

return window
