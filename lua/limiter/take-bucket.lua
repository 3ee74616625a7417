-- Takes from limiters that have one token bucket. The calls come as bytes: see lib/packed.lua.
-- A plain charge, or a refusal that writes nothing, is decided here. Any other call goes to take-one.lua.
-- This file defines no function, since Redis would define it again on every run.
--
-- Keys   as in take-one.lua: the rule's, control, and perhaps a lock
-- Bytes  RUN, which has lib/packed.lua's two bytes and then:
--          cost       0 if there are arguments
--          limit, window_ms, burst (or -1), aligned (1 or 0), block_ms (or 0), note (or '')
--          name       the rule's, or '' for 'default'
--          arguments  as in take-one.lua, in JSON, or '' if there is only a cost
--          plans      as in plans.lua, or ''
-- Reply  the state after the call, in its stored form. If it was not charged, REFUSED stands for the expiry.
--        Under an assigned plan, a head comes first: see plans.lua

local clock = require('lib.clock')
local string_buffer = require('limiter.string-buffer')

local RUN = '<BBI4I4I6i4BI6sI2c0ss'
local REFUSED = 0
-- As in token-bucket.lua and charge-id.lua.
local FORMAT, SIZE = '<I4i6I4I5I5I4', 28
local FIRST_RESERVED_ID = 4100000000
local YEAR_MS = 366 * 86400000

if clock.past_deadline then return { clock.redis_now } end

-- The loop reads these for every call, and a local is the quickest to read.
local KEYS, pack, unpack_struct = KEYS, struct.pack, struct.unpack
local now, redis_now, min_ttl_ms = clock.now, clock.redis_now, clock.min_ttl_ms
local fetched, unsaved, new_expiries = string_buffer.fetched, string_buffer.unsaved, string_buffer.new_expiries
-- As in charge-id.lua. One id serves every key, since none can start afresh twice in a batch of takes.
local new_charge_id = clock.redis_now_us % 4000000000

local reply, size = { pack('<dd', redis_now, now), nil }, 1
local first_key, offset = 1, clock.after_times
while first_key <= #KEYS do
  local call_count, key_count, cost, run_limit, run_window_ms, burst, _, block_ms, note, _, _, plans, next_offset =
    unpack_struct(RUN, ARGV[1], offset)
  local run_capacity = run_limit > 0 and burst >= 0 and burst or run_limit
  local is_usual_run = cost > 0 and block_ms == 0

  for _ = 1, call_count do
    local key, control = KEYS[first_key], fetched[first_key + 1]
    local stored = unsaved[key] or fetched[first_key]
    local head, limit, window_ms, capacity
    if control and plans ~= '' then
      head, limit, window_ms, capacity = require('limiter.plans').for_packed(control, plans, now)
    end
    if not head then limit, window_ms, capacity = run_limit, run_window_ms, run_capacity end
    -- A value that is too short would raise an error here. In the general code, it fails only its own call.
    local is_usual = is_usual_run and (not control or head) and (not stored or #stored >= SIZE)
      and cost <= capacity and capacity * window_ms <= limit * YEAR_MS

    local expiry, used, credit, charge_id = 0, 0, 0, 0
    if is_usual and stored then
      local at, old_window_ms
      expiry, at, used, credit, old_window_ms, charge_id = unpack_struct(FORMAT, stored)
      local progress = (now - at) * limit + credit
      is_usual = at <= now -- The clock has not stepped back.
        and old_window_ms == window_ms and used <= 2 * capacity -- It was not charged under very different limits.
        and charge_id < FIRST_RESERVED_ID -- It has no reservations.
        and progress <= 2 ^ 52 -- A double holds this exactly.
      credit = progress % window_ms
      used = used - (progress - credit) / window_ms
    end
    if used <= 0 then used, credit, charge_id = 0, 0, new_charge_id end

    local allowed = used + cost <= capacity
    if allowed then used = used + cost end
    local reset_ms = (used * window_ms - credit) / limit
    local needed_until = redis_now + (reset_ms > min_ttl_ms and reset_ms or min_ttl_ms)

    -- A refusal must be noted if it came with another plan or other limits than the last take: see notes.lua.
    if is_usual and not allowed and (note ~= '' or #stored > SIZE) then
      local is_current = stored:sub(SIZE + 1, 2 * SIZE - 4) == stored:sub(5, SIZE)
      is_usual = note == (is_current and stored:match('^%Z*', 2 * SIZE - 3) or '')
    end

    local answer
    if is_usual and allowed then
      -- As in strings.lua.
      if needed_until > expiry * 1000 then
        expiry = math.ceil(needed_until / 1000)
        new_expiries[key] = expiry
      end
      answer = pack(FORMAT, expiry, now, used, credit, window_ms, charge_id)
      unsaved[key] = note == '' and answer or answer .. answer:sub(5) .. note .. '\0'
    elseif is_usual and needed_until <= expiry * 1000 then
      answer = pack(FORMAT, REFUSED, now, used, credit, window_ms, charge_id)
    else
      head, answer = nil, require('limiter.take-packed').answer('token-bucket', RUN, offset, first_key)
    end

    size = size + 1
    reply[size] = head and head .. answer or answer
    first_key = first_key + key_count
  end
  offset = next_offset
end

string_buffer:save()
return table.concat(reply)
