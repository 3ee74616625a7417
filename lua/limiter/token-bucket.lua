-- A token bucket, kept as what is missing from it, so that a change of limit keeps what was spent.
--
-- at      when it was last refilled
-- used    whole tokens missing; above capacity is debt
-- credit  progress toward the next token, in 1/windowMs of a token
-- The window and limit it was written under are stored too: credit and the TTL depend on them.

--#include limiter/shared
--#include lib/muldiv

local BUCKET = '<i6I4I5I5I4I4'
-- Two capacities at the slowest refill allowed. Only an override that no longer fits its rule reaches it.
local MAX_REFILL_MS = 2 * 366 * 86400000

local bucket = {}

local function refilled(rule, elapsed_ms, credit)
  return muldiv(elapsed_ms < MAX_REFILL_MS and elapsed_ms or MAX_REFILL_MS, rule.limit, credit, rule.windowMs)
end

function bucket.load(key, rule, now)
  local packed = stored[key]
  if packed then
    local at, used, credit, window_ms, limit, mark = struct.unpack(BUCKET, packed)
    local rebased, tokens = stepped_far_back(at, rule, now), 0
    if window_ms ~= rule.windowMs then credit = 0 end
    if used > 2 * rule.capacity then used = 2 * rule.capacity end
    if now > at then tokens, credit = refilled(rule, now - at, credit) end
    if now > at or rebased then at = now end
    if tokens < used then
      local retimed = window_ms ~= rule.windowMs or limit ~= rule.limit
      return { key = key, at = at, used = used - tokens, credit = credit, mark = mark, rebased = rebased, retimed = retimed }
    end
  end
  return { key = key, at = now, used = 0, credit = 0, mark = new_mark() }
end

local function wait_for_tokens(state, rule, tokens, now)
  -- Adding limit - 1 rounds the division up.
  local ms = muldiv(rule.windowMs, tokens, rule.limit - 1 - state.credit, rule.limit)
  return state.at - now + (ms < MAX_REFILL_MS and ms or MAX_REFILL_MS)
end
bucket.wait_ms = wait_for_tokens

function bucket.reset_ms(state, rule, now)
  return state.used > 0 and wait_for_tokens(state, rule, state.used, now) or 0
end

function bucket.charge(state, rule, cost, now)
  state.used = state.used + cost
  local reset_ms = bucket.reset_ms(state, rule, now)
  local packed = struct.pack(BUCKET, state.at, state.used, state.credit, rule.windowMs, rule.limit, state.mark)
  store(state.key, packed, reset_ms)
  return reset_ms
end

-- Tokens that have flowed back since the charge may have paid it off already, and later callers may have spent
-- them. So a refund goes no deeper than the bucket can have stayed all that time.
function bucket.refund(state, rule, amount, receipt, now)
  if receipt.mark ~= state.mark then return end
  local owed = receipt.used - refilled(rule, math.max(0, now - receipt.at), 0)
  amount = math.min(amount, owed, state.used)
  if amount > 0 then bucket.charge(state, rule, -amount, now) end
end
