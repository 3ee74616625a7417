-- Reservations on token buckets. A reservation is charged at once, into debt, and its slot is the time when every
-- bucket has room for it. Later callers wait for that debt too, which is what keeps the order.

local charge_ids = require('limiter.charge-id')
local strings = require('limiter.strings')
local token_bucket = require('limiter.token-bucket')

-- The `used` and `credit` to add a reservation's cost to. A bucket that would be full before the slot must not earn
-- the cost back before it is spent, so it is set to become full exactly at the slot.
local function usage_before_slot(state, rule, delay_ms, now)
  if token_bucket.reset_ms(state, rule, now) >= delay_ms then return state.used, state.credit end
  local tokens, part = token_bucket.refilled(now + delay_ms - state.at, 0, rule.limit, rule.windowMs)
  if part == 0 then return tokens, 0 end
  return tokens + 1, rule.windowMs - part
end

-- Prepares the buckets to be charged, and returns the charge id that each had, and then the padding that each got from
-- usage_before_slot, in 1/windowMs of a token. Returns nothing, and changes nothing, if the slot is too far off.
-- The new ids hold back the refunds of earlier charges: see gaps.lua.
local function prepare(states, rules, costs, waits, max_delay_ms, now)
  local delay_ms = math.max(unpack(waits, 1, #rules))
  if delay_ms > max_delay_ms then return end
  for i, rule in ipairs(rules) do
    local used = costs[i] > 0 and usage_before_slot(states[i], rule, delay_ms, now) + costs[i] or 0
    if used > strings.MAX_USED then return end
  end

  local replaced_ids, paddings = {}, {}
  for i, rule in ipairs(rules) do
    local state = states[i]
    replaced_ids[i], paddings[i] = state.charge_id, 0
    if costs[i] > 0 then
      local used, credit = usage_before_slot(state, rule, delay_ms, now)
      paddings[i] = (used - state.used) * rule.windowMs - (credit - state.credit)
      state.used, state.credit = used, credit
      state.charge_id = charge_ids.new(charge_ids.RESERVED)
    end
  end
  return replaced_ids, paddings
end

return { prepare = prepare }
