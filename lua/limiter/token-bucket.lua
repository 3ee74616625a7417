-- A token bucket, as an algorithm of algorithms.lua. It is kept as what is missing from it, so that a change of limit
-- keeps what was spent. take-plain.lua repeats the usual case, for speed.
--
-- at      when it was last refilled
-- used    whole tokens missing; above capacity is debt
-- credit  progress toward the next token, in 1/window_ms of a token

local charge_ids = require('limiter.charge-id')
local strings = require('limiter.strings')

local pack, unpack_struct = struct.pack, struct.unpack

-- expiry, at, used, credit, the window_ms that the credit was earned under, charge id
local FORMAT, SIZE = '<I4i6I4I5I5I4', 28
-- Follows the value of a bucket that has reservations: its charge id again, and the limit and capacity that its slots
-- were worked out with.
local PACE, PACE_SIZE = '<I4I4I4', 12
-- Two capacities at the slowest refill allowed. Only an override that no longer fits its rule reaches it.
local MAX_REFILL_MS = 2 * 366 * 86400000

-- The whole tokens that flow back in `elapsed_ms`, and the credit that is left.
local function refilled(elapsed_ms, credit, limit, window_ms)
  if elapsed_ms > MAX_REFILL_MS then elapsed_ms = MAX_REFILL_MS end
  local progress = elapsed_ms * limit + credit
  -- Above this, a double is not exact enough.
  if progress > 2 ^ 52 then return require('lib.muldiv').muldiv(elapsed_ms, limit, credit, window_ms) end
  local rest = progress % window_ms
  return (progress - rest) / window_ms, rest
end

-- The time until `tokens` have flowed back.
local function refill_ms(tokens, at, credit, limit, window_ms, now)
  -- Adding limit - 1 rounds the division up.
  local needed = window_ms * tokens + (limit - 1 - credit)
  local ms = (needed - needed % limit) / limit
  if needed > 2 ^ 52 then ms = require('lib.muldiv').muldiv(window_ms, tokens, limit - 1 - credit, limit) end
  return at - now + (ms < MAX_REFILL_MS and ms or MAX_REFILL_MS)
end

local bucket = { size = SIZE, extra_size = PACE_SIZE, keep = strings.keep, refilled = refilled }

function bucket.load(key, rule, now, keeps_debt)
  local limit, window_ms, capacity = rule.limit, rule.windowMs, rule.capacity
  local packed = strings.get(key)
  local expiry, at, used, old_credit, old_window_ms, charge_id = 0, now, 0, 0, window_ms, 0
  if packed then expiry, at, used, old_credit, old_window_ms, charge_id = unpack_struct(FORMAT, packed) end
  local credit = old_window_ms == window_ms and old_credit or 0

  if charge_id >= charge_ids.FIRST_RESERVED and limit > 0 then
    -- Slots that were given keep their times under new limits: the bucket is still empty at the last of them.
    local pace_id, old_limit, old_capacity
    if #packed >= SIZE + PACE_SIZE then pace_id, old_limit, old_capacity = unpack_struct(PACE, packed, SIZE + 1) end
    local changed = old_limit ~= limit or old_capacity ~= capacity or old_window_ms ~= window_ms
    if pace_id == charge_id and changed and old_limit > 0 and used > old_capacity then
      local last_slot_ms = refill_ms(used - old_capacity, at, old_credit, old_limit, old_window_ms, at)
      local tokens, rest = refilled(last_slot_ms, window_ms - 1, limit, window_ms)
      used, credit = math.min(capacity + tokens, strings.MAX_USED), window_ms - 1 - rest
    end
  elseif used > 2 * capacity and not keeps_debt then
    -- After a limit is lowered, usage above twice the new capacity is forgiven.
    -- Reserved debt is forgiven only under a limit of 0, where nothing would ever pay it.
    used = 2 * capacity
  end

  local rebased = at > now + window_ms
  if now > at then
    local tokens, rest = refilled(now - at, credit, limit, window_ms)
    at, used, credit = now, used - tokens, rest
  elseif rebased then
    at = now
  end

  -- A full bucket starts afresh.
  if used <= 0 then
    at, rebased = now, false
    used, credit, charge_id = 0, 0, charge_ids.new()
  end
  return {
    algorithm = bucket, key = key, used = used, charge_id = charge_id,
    expiry = expiry, rebased = rebased, at = at, credit = credit,
  }
end

function bucket.wait_ms(state, rule, tokens, now)
  return refill_ms(tokens, state.at, state.credit, rule.limit, rule.windowMs, now)
end

function bucket.reset_ms(state, rule, now)
  return state.used > 0 and refill_ms(state.used, state.at, state.credit, rule.limit, rule.windowMs, now) or 0
end

function bucket.charge(state, rule, cost, now)
  state.used = state.used + cost
  local reset_ms = bucket.reset_ms(state, rule, now)
  local expiry = strings.extend_expiry(state.key, state.expiry, reset_ms)
  local value = pack(FORMAT, expiry, state.at, state.used, state.credit, rule.windowMs, state.charge_id)
  if state.charge_id >= charge_ids.FIRST_RESERVED then
    value = value .. pack(PACE, state.charge_id, rule.limit, rule.capacity)
  end
  strings.set(state.key, value, rule.note)
  return reset_ms
end

-- Tokens that have flowed back since the charge may have paid it off already, and later callers may have spent
-- them. So a refund is at most the usage at the time of the charge, less what has refilled since.
function bucket.refund(state, rule, amount, correction, now)
  if correction.chargeId ~= state.charge_id then return end
  local owed = correction.used - refilled(math.max(0, now - correction.at), 0, rule.limit, rule.windowMs)
  amount = math.min(amount, owed, state.used)
  if amount > 0 then bucket.charge(state, rule, -amount, now) end
end

return bucket
