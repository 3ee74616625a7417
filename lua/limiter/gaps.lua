-- Refunds to a bucket that has reservations. Only the end of the queue can be given back, or two callers would share
-- a slot. So a refund from further up is kept as a gap, until every slot after it has been given back too.
--
-- last_id   the bucket's charge id after the gap's last slot
-- prior_id  its charge id before the gap's first slot
-- start     when the bucket would have been full without the gap, or anything after it
-- ms        the refill time that the gap stands for. Unlike tokens, it keeps its meaning when the rate changes
--
-- Gaps that touch are joined. A subject's gaps are in one hash, each under both of its ids.

local token_bucket = require('limiter.token-bucket')
local ttl = require('limiter.ttl')

local GAP = '<I4I4dd'
-- Past this, a subject's gaps are forgotten, which can only admit less.
local MAX_GAPS = 10000

-- The two hash fields that a gap is stored under.
local function gap_fields(prefix, last_id, prior_id)
  return string.format('%s<%.0f', prefix, last_id), string.format('%s>%.0f', prefix, prior_id)
end

-- Moves the gap that is stored under `field`, if any, into `gap`. Returns its ids.
local function absorb(gap, gaps_key, prefix, field, now)
  local packed = redis.call('HGET', gaps_key, field)
  if not packed then return end
  local last_id, prior_id, start, ms = struct.unpack(GAP, packed)
  redis.call('HDEL', gaps_key, gap_fields(prefix, last_id, prior_id))
  if start + ms <= now then return end
  gap.start, gap.ms = math.min(gap.start, start), gap.ms + ms
  return last_id, prior_id
end

-- Gives back what would flow back in `ms`, which need not be whole.
local function refund_ms(state, rule, ms, now)
  local credit = state.credit + math.floor(ms * rule.limit + 0.5)
  state.credit = math.fmod(credit, rule.windowMs)
  local tokens = math.floor((credit - state.credit) / rule.windowMs + 0.5)
  token_bucket.charge(state, rule, -math.min(tokens, state.used), now)
end

-- Gives a slot back if it is at the end of the queue, and otherwise keeps it as a gap.
local function refund(state, rule, correction, gaps_key, now)
  local ms, ends_at = correction.refundMs, correction.at + correction.resetMs
  if ends_at <= now then return end
  local gap = { last_id = correction.chargeId, prior_id = correction.replacedId or correction.chargeId }
  gap.start, gap.ms = ends_at - ms, ms

  -- The part of the bucket's key that names its rule and member.
  local prefix = state.key:sub(#gaps_key - #'gaps' + 1)
  local before, after = gap_fields(prefix, gap.prior_id, gap.last_id)
  local _, prior_id = absorb(gap, gaps_key, prefix, before, now)
  local last_id = absorb(gap, gaps_key, prefix, after, now)
  gap.last_id, gap.prior_id = last_id or gap.last_id, prior_id or gap.prior_id

  if gap.last_id == state.charge_id then
    state.charge_id = gap.prior_id
    -- The part of a gap that is in the past has flowed back already.
    refund_ms(state, rule, gap.ms - math.max(0, now - gap.start), now)
    return
  end
  if redis.call('HLEN', gaps_key) >= 2 * MAX_GAPS then redis.call('UNLINK', gaps_key) end
  local packed = struct.pack(GAP, gap.last_id, gap.prior_id, gap.start, gap.ms)
  local by_last, by_prior = gap_fields(prefix, gap.last_id, gap.prior_id)
  redis.call('HSET', gaps_key, by_last, packed, by_prior, packed)
  ttl.keep_at_least(gaps_key, ends_at - now)
end

return { refund = refund }
