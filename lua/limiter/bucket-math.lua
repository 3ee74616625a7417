-- The arithmetic of a token bucket, kept as what is missing from it, so that a change of limit keeps what was spent.
--
-- at      when it was last refilled
-- used    whole tokens missing; above capacity is debt
-- credit  progress toward the next token, in 1/window_ms of a token

--#include lib/muldiv
--#include limiter/charge-id
--#include limiter/string-buffer

-- expiry, at, used, credit, the window_ms that the credit was earned under, charge id
local BUCKET, BUCKET_SIZE = '<I4i6I4I5I5I4', 28
-- Follows a reserved bucket: its charge id again, and the limit and capacity that its slots were worked out with.
local PACE, PACE_SIZE = '<I4I4I4', 12
-- Two capacities at the slowest refill allowed. Only an override that no longer fits its rule reaches it.
local MAX_REFILL_MS = 2 * 366 * 86400000

-- The whole tokens that flow back in `elapsed_ms`, and the credit that is left.
local function refilled(elapsed_ms, credit, limit, window_ms)
  local tokens, rest = muldiv(elapsed_ms < MAX_REFILL_MS and elapsed_ms or MAX_REFILL_MS, limit, credit, window_ms)
  return tokens, rest
end

-- The time until `tokens` have flowed back.
local function refill_ms(tokens, at, credit, limit, window_ms, now)
  -- Adding limit - 1 rounds the division up.
  local ms = muldiv(window_ms, tokens, limit - 1 - credit, limit)
  return at - now + (ms < MAX_REFILL_MS and ms or MAX_REFILL_MS)
end

-- The bucket as of `now`, from its key's value if it has one.
local function read_bucket(packed, limit, window_ms, capacity, keeps_debt, now)
  local expiry, at, used, credit, credit_window_ms, charge_id, rebased = 0, now, 0, 0, 0, 0, false
  if packed then
    expiry, at, used, credit, credit_window_ms, charge_id = unpack_struct(BUCKET, packed)
    local stored_credit = credit
    if credit_window_ms ~= window_ms then credit = 0 end
    -- Slots that were given keep their times under new limits: the bucket is still empty at the last of them.
    if charge_id >= FIRST_RESERVED_ID and limit > 0 and #packed >= BUCKET_SIZE + PACE_SIZE then
      local pace_id, old_limit, old_capacity = unpack_struct(PACE, packed, BUCKET_SIZE + 1)
      local changed = old_limit ~= limit or old_capacity ~= capacity or credit_window_ms ~= window_ms
      if pace_id == charge_id and changed and old_limit > 0 and used > old_capacity then
        local last_slot_ms = refill_ms(used - old_capacity, at, stored_credit, old_limit, credit_window_ms, at)
        local tokens, rest = refilled(last_slot_ms, window_ms - 1, limit, window_ms)
        used, credit = math.min(capacity + tokens, MAX_USED), window_ms - 1 - rest
      end
    end
    -- After a limit is lowered, usage above twice the new capacity is forgiven. A settle forgives nothing, because it
    -- brings the limits of its take, which may be out of date. Reserved debt stays, unless nothing refills to pay it.
    if used > 2 * capacity and not keeps_debt and (charge_id < FIRST_RESERVED_ID or limit == 0) then
      used = 2 * capacity
    end
    if now > at then
      local tokens, rest = refilled(now - at, credit, limit, window_ms)
      at, used, credit = now, used - tokens, rest
    elseif at > now + window_ms then
      at, rebased = now, true
    end
  end
  if used <= 0 then
    at, used, credit, rebased = now, 0, 0, false
    charge_id = new_charge_id()
  end
  return expiry, at, used, credit, charge_id, rebased
end
