-- Takes from limiters that have one fixed window. The keys, bytes and reply are as in take-bucket.lua.
-- A plain charge, or a refusal that writes nothing, is decided here. Any other call goes to take-one.lua.

local clock = require('lib.clock')
local window_math = require('limiter.window-math')
local string_buffer = require('limiter.string-buffer')

local RUN = '<BBI4I4I6i4BI6sI2c0s'
local REFUSED = 0

if clock.past_deadline then return { clock.redis_now } end

-- The loop reads these for every call, and a local is the quickest to read.
local KEYS, pack, now = KEYS, struct.pack, clock.now
local fetched, unsaved, extend_expiry = string_buffer.fetched, string_buffer.unsaved, string_buffer.extend_expiry
local FORMAT, SIZE, read = window_math.FORMAT, window_math.SIZE, window_math.read

local reply, size = { pack('<dd', clock.redis_now, now), nil }, 1
local first_key, offset = 1, clock.after_times
while first_key <= #KEYS do
  local call_count, key_count, cost, limit, window_ms, _, aligned, block_ms, plan, _, _, next_offset =
    struct.unpack(RUN, ARGV[1], offset)
  local is_usual = cost > 0 and cost <= limit and block_ms == 0

  for _ = 1, call_count do
    local key, control = KEYS[first_key], fetched[first_key + 1]
    local stored = unsaved[key] or fetched[first_key]
    local answer

    -- A value that is too short would raise an error here. In the general code, it fails only its own call.
    if is_usual and not control and (not stored or #stored >= SIZE) then
      local expiry, start, used, charge_id, rebased = read(stored, window_ms, aligned == 1, now)
      local reset_ms = start + window_ms - now
      if used + cost <= limit then
        answer = pack(FORMAT, extend_expiry(key, expiry, reset_ms), start, used + cost, charge_id)
        unsaved[key] = plan == '' and answer or string_buffer.with_plan(answer, plan)
      elseif not rebased and string_buffer.lasts(expiry, reset_ms) then
        answer = pack(FORMAT, REFUSED, start, used, charge_id)
      end
    end

    size = size + 1
    reply[size] = answer or require('limiter.take-packed').answer('fixed-window', RUN, offset, first_key)
    first_key = first_key + key_count
  end
  offset = next_offset
end

string_buffer.save()
return table.concat(reply)
