-- A counter that starts again each day, week or month of a time zone. Lua knows no zones, so the caller sends
-- `rule.bounds`: when the periods around its idea of the time begin. See rules.lua.
-- take-plain.lua repeats the usual case, for speed.
--
-- start, finish  the period that is being counted. It runs to its end, even if the subject's zone changes.
--                If that leaves less than half a period before the next one begins, the two are joined
-- used           units spent in it; above the limit is debt, which ends with the period
-- previous       the units spent in the period before, or 0 if there is no record of any

local charge_ids = require('limiter.charge-id')
local strings = require('limiter.strings')

local pack, unpack_struct = struct.pack, struct.unpack

-- expiry, start, finish, used, charge id
local CALENDAR, SIZE = '<I4i6i6I6I4', 26
-- Follows the value, unless `previous` is 0: the charge id again, and `previous`.
local PREVIOUS, PREVIOUS_SIZE = '<I4I6', 10

local calendar = { size = SIZE, extra_size = PREVIOUS_SIZE, keep = strings.keep }

-- When the period that `now` is in starts and finishes, and when the next one finishes.
local function period_at(bounds, now)
  for i = 2, #bounds do
    if now < bounds[i] then return bounds[i - 1], bounds[i], bounds[i + 1] end
  end
end

function calendar.load(key, rule, now)
  local packed = strings.get(key)
  local expiry, start, finish, used, charge_id = 0, nil, nil, nil, nil
  if packed then expiry, start, finish, used, charge_id = unpack_struct(CALENDAR, packed) end
  local previous = 0
  if packed and #packed >= SIZE + PREVIOUS_SIZE then
    local id, total = unpack_struct(PREVIOUS, packed, SIZE + 1)
    if id == charge_id then previous = total end
  end

  local over = not packed or now >= finish
  local rebased = not over and start > now + (finish - start)
  if over or rebased then
    local last_finish = finish
    local next_finish
    start, finish, next_finish = period_at(rule.bounds, now)
    if packed and over and finish - last_finish < rule.windowMs / 2 then start, finish = last_finish, next_finish end
    if packed and over then previous = start - last_finish < rule.windowMs / 2 and used or 0 end
  end
  if over then used, charge_id = 0, charge_ids.new() end
  return {
    algorithm = calendar, key = key, used = used, charge_id = charge_id,
    expiry = expiry, rebased = rebased, start = start, finish = finish, previous = previous,
  }
end

function calendar.wait_ms(state, _, _, now)
  return state.finish - now
end

function calendar.reset_ms(state, _, now)
  return state.used > 0 and state.finish - now or 0
end

-- The length of the period.
function calendar.detail(state)
  return state.finish - state.start
end

function calendar.charge(state, rule, cost, now)
  state.used = state.used + cost
  -- The key outlives its period by the next one, in which operators are shown this one's total.
  local expiry = strings.extend_expiry(state.key, state.expiry, state.finish - now + rule.windowMs)
  local value = pack(CALENDAR, expiry, state.start, state.finish, state.used, state.charge_id)
  if state.previous > 0 then value = value .. pack(PREVIOUS, state.charge_id, state.previous) end
  strings.set(state.key, value, rule.note)
  return calendar.reset_ms(state, rule, now)
end

function calendar.refund(state, rule, amount, correction, now)
  if correction.chargeId == state.charge_id then calendar.charge(state, rule, -math.min(amount, state.used), now) end
end

return calendar
