-- A token bucket, kept as what is missing from it, so that a change of limit keeps what was spent.
--
-- at      when it was last refilled
-- used    whole tokens missing; above capacity is debt
-- credit  progress toward the next token, in 1/windowMs of a token

--#include limiter/algorithms
--#include lib/muldiv

-- expiry, at, used, credit, the windowMs that the credit was earned under, mark
local BUCKET = '<I4i6I4I5I5I4'
-- Two capacities at the slowest refill allowed. Only an override that no longer fits its rule reaches it.
local MAX_REFILL_MS = 2 * 366 * 86400000

local bucket = { keep = keep_string }

local function refilled(rule, elapsed_ms, credit)
  return muldiv(elapsed_ms < MAX_REFILL_MS and elapsed_ms or MAX_REFILL_MS, rule.limit, credit, rule.windowMs)
end

function bucket.load(state, key, packed, rule, now)
  local expiry, at, used, credit, window_ms, mark, rebased = 0, now, 0, 0, nil, nil, false
  if packed then
    expiry, at, used, credit, window_ms, mark = unpack_struct(BUCKET, packed)
    if window_ms ~= rule.windowMs then credit = 0 end
    -- A settle may come under an older, smaller plan than the debt was run up under, and forgives none of it.
    if used > 2 * rule.capacity and not state.settling then used = 2 * rule.capacity end
    if now > at then
      local tokens
      tokens, credit = refilled(rule, now - at, credit)
      at, used = now, used - tokens
    elseif at > now + rule.windowMs then
      at, rebased = now, true
    end
  end
  if used <= 0 then at, used, credit, mark, rebased = now, 0, 0, new_mark(), false end
  state.key, state.packed, state.expiry, state.rebased = key, packed, expiry, rebased
  state.at, state.used, state.credit, state.mark = at, used, credit, mark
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
  local key, used = state.key, state.used + cost
  local reset_ms = used > 0 and wait_for_tokens(state, rule, used, now) or 0
  state.used = used
  written[key] = pack(BUCKET, lasting(key, state.expiry, reset_ms), state.at, used, state.credit, rule.windowMs, state.mark)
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
