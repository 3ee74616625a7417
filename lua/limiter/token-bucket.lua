-- A token bucket, as an algorithm of algorithms.lua. Its state has the fields that bucket-math.lua describes.

local bucket_math = require('limiter.bucket-math')
local charge_ids = require('limiter.charge-id')
local strings = require('limiter.strings')

local FORMAT, refill_ms = bucket_math.FORMAT, bucket_math.refill_ms

local bucket = { size = bucket_math.SIZE, keep = strings.keep }

function bucket.load(key, rule, now, keeps_debt)
  local expiry, at, used, credit, charge_id, rebased =
    bucket_math.read(strings.get(key), rule.limit, rule.windowMs, rule.capacity, keeps_debt, now)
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
  local value = struct.pack(FORMAT, expiry, state.at, state.used, state.credit, rule.windowMs, state.charge_id)
  if state.charge_id >= charge_ids.FIRST_RESERVED then
    value = value .. require('limiter.reserved-bucket').pack_pace(state.charge_id, rule)
  end
  strings.set(state.key, value, rule.plan)
  return reset_ms
end

-- Tokens that have flowed back since the charge may have paid it off already, and later callers may have spent
-- them. So a refund is at most the usage at the time of the charge, less what has refilled since.
function bucket.refund(state, rule, amount, correction, now)
  if correction.chargeId ~= state.charge_id then return end
  local owed = correction.used - bucket_math.refilled(math.max(0, now - correction.at), 0, rule.limit, rule.windowMs)
  amount = math.min(amount, owed, state.used)
  if amount > 0 then bucket.charge(state, rule, -amount, now) end
end

return bucket
