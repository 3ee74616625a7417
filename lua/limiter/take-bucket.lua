-- Takes from limiters that have one token bucket. The calls come as bytes: see lib/packed.lua.
-- A plain charge, or a refusal that writes nothing, is decided here. Any other call goes to take-one.lua.
--
-- Keys   as in take-one.lua: the rule's, control, and perhaps a lock
-- Bytes  RUN, which has lib/packed.lua's two bytes and then:
--          cost       0 if there are arguments
--          limit, window_ms, burst (or -1), aligned (1 or 0), block_ms (or 0), plan (or '')
--          name       the rule's, or '' for 'default'
--          arguments  as in take-one.lua, in JSON, or '' if there is only a cost
-- Reply  the state after the call, in its stored form. If it was not charged, REFUSED stands for the expiry

local clock = require('lib.clock')
local bucket_math = require('limiter.bucket-math')
local charge_ids = require('limiter.charge-id')
local string_buffer = require('limiter.string-buffer')

local RUN = '<BBI4I4I6i4BI6sI2c0s'
local REFUSED = 0

if clock.past_deadline then return { clock.redis_now } end

-- The loop reads these for every call, and a local is the quickest to read.
local KEYS, pack, now = KEYS, struct.pack, clock.now
local fetched, unsaved, extend_expiry = string_buffer.fetched, string_buffer.unsaved, string_buffer.extend_expiry
local FORMAT, SIZE, read, refill_ms = bucket_math.FORMAT, bucket_math.SIZE, bucket_math.read, bucket_math.refill_ms
local FIRST_RESERVED_ID = charge_ids.FIRST_RESERVED

local reply, size = { pack('<dd', clock.redis_now, now), nil }, 1
local first_key, offset = 1, clock.after_times
while first_key <= #KEYS do
  local call_count, key_count, cost, limit, window_ms, burst, _, block_ms, plan, _, _, next_offset =
    struct.unpack(RUN, ARGV[1], offset)
  local capacity = limit > 0 and burst >= 0 and burst or limit
  local is_usual = cost > 0 and cost <= capacity and block_ms == 0

  for _ = 1, call_count do
    local key, control = KEYS[first_key], fetched[first_key + 1]
    local stored = unsaved[key] or fetched[first_key]
    local answer

    -- A value that is too short would raise an error here. In the general code, it fails only its own call.
    if is_usual and not control and (not stored or #stored >= SIZE) then
      local expiry, at, used, credit, charge_id, rebased = read(stored, limit, window_ms, capacity, false, now)
      if used + cost > capacity then
        if not rebased and string_buffer.lasts(expiry, refill_ms(used, at, credit, limit, window_ms, now)) then
          answer = pack(FORMAT, REFUSED, at, used, credit, window_ms, charge_id)
        end
      -- A reserved bucket is stored with its pace, which only the general code writes.
      elseif charge_id < FIRST_RESERVED_ID then
        expiry = extend_expiry(key, expiry, refill_ms(used + cost, at, credit, limit, window_ms, now))
        answer = pack(FORMAT, expiry, at, used + cost, credit, window_ms, charge_id)
        unsaved[key] = plan == '' and answer or string_buffer.with_plan(answer, plan)
      end
    end

    size = size + 1
    reply[size] = answer or require('limiter.take-packed').answer('token-bucket', RUN, offset, first_key)
    first_key = first_key + key_count
  end
  offset = next_offset
end

string_buffer.save()
return table.concat(reply)
