-- Takes from limiters that have one token bucket. plain.lua has the arguments and the reply.

--#include limiter/plain
--#include limiter/bucket-math

if redis_now >= deadline then return { redis_now } end

local first_key, offset = 1, after_times
while first_key <= #KEYS do
  local call_count, key_count, cost, limit, window_ms, capacity, _, plan, next_offset = unpack_struct(RUN, runs, offset)
  for _ = 1, call_count do
    local key, control, state = KEYS[first_key], fetched[first_key + 1], nil
    local stored = unsaved[key] or fetched[first_key]

    if cost > 0 and not control and not (left and left[key]) and not (stored and #stored < BUCKET_SIZE) then
      local expiry, at, used, credit, charge_id, rebased = read_bucket(stored, limit, window_ms, capacity, false, now)
      -- A reserved bucket is stored with its pace, which only the general code writes.
      if used + cost <= capacity and charge_id < FIRST_RESERVED_ID then
        expiry = extend_expiry(key, expiry, refill_ms(used + cost, at, credit, limit, window_ms, now))
        state = pack(BUCKET, expiry, at, used + cost, credit, window_ms, charge_id)
        unsaved[key] = plan == '' and state or with_plan(state, plan)
      elseif used + cost > capacity and not rebased and lasts(expiry, refill_ms(used, at, credit, limit, window_ms, now)) then
        state = pack(BUCKET, REFUSED, at, used, credit, window_ms, charge_id)
      end
    end

    if not state then
      state, left = pack(BUCKET, LEFT, 0, 0, 0, 0, 0), left or {}
      left[#left + 1], left[key] = first_key, true
    end
    size, first_key = size + 1, first_key + key_count
    reply[size] = state
  end
  offset = next_offset
end

if left then
  --#include lib/left-calls
  --#include limiter/take-one
  run_left(take)
end
--#include limiter/save-strings
return table.concat(reply)
