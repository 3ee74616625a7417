-- A token bucket. Its state has the fields that bucket-math.lua describes.

--#include limiter/algorithms
--#include limiter/bucket-math

local bucket = { size = BUCKET_SIZE, pace_size = PACE_SIZE, keep = keep_string, refilled = refilled }

function bucket.load(key, rule, now, keeps_debt)
  local expiry, at, used, credit, charge_id, rebased =
    read_bucket(get_string(key), rule.limit, rule.windowMs, rule.capacity, keeps_debt, now)
  return { key = key, expiry = expiry, rebased = rebased, used = used, charge_id = charge_id, at = at, credit = credit }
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
  local expiry = extend_expiry(state.key, state.expiry, reset_ms)
  local value = pack(BUCKET, expiry, state.at, state.used, state.credit, rule.windowMs, state.charge_id)
  if state.charge_id >= FIRST_RESERVED_ID then value = value .. pack(PACE, state.charge_id, rule.limit, rule.capacity) end
  set_string(state.key, value, rule.plan)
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

-- Gives back what would flow back in `ms`, which need not be whole.
function bucket.refund_ms(state, rule, ms, now)
  local credit = state.credit + math.floor(ms * rule.limit + 0.5)
  state.credit = math.fmod(credit, rule.windowMs)
  local tokens = math.floor((credit - state.credit) / rule.windowMs + 0.5)
  bucket.charge(state, rule, -math.min(tokens, state.used), now)
end
