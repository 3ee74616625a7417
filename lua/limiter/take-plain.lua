-- Takes from limiters that have only buckets, fixed windows and calendar quotas. The calls come as bytes: see
-- lib/packed.lua. A plain charge, or a refusal that writes nothing, is decided here. Any other call goes to
-- take-one.lua. This file defines no function, since Redis would define it again on every run.
--
-- Keys   as in take-one.lua: one for each rule, and control
-- Bytes  RUN, which has lib/packed.lua's two bytes and then:
--          cost   of every rule. 0 if there are `costs`, or if the call is a peek or a reservation
--          costs  a COST for each rule, or ''
--          rules  a RULE for each: its kind, limit, window_ms, and burst (or -1)
--          note   or ''
--          the size of the texts that follow, which only take-packed.lua and plans.lua read
-- Reply  each rule's state after the call, in its stored form. If it was refused, REFUSED stands for the expiries.
--        Under an assigned plan, a head comes first: see plans.lua

local clock = require('lib.clock')
local string_buffer = require('limiter.string-buffer')

local RUN, COST, COST_SIZE, RULE, RULE_SIZE = '<BBI6Bc0I2c0sI4', '<I6', 6, '<c1I6I6i4', 17
local REFUSED = 0
-- As in token-bucket.lua, fixed-window.lua, calendar-window.lua and charge-id.lua.
local BUCKET, BUCKET_SIZE = '<I4i6I4I5I5I4', 28
local WINDOW, WINDOW_SIZE = '<I4i6I4I4', 18
local CALENDAR, CALENDAR_SIZE, PREVIOUS_END = '<I4i6i6I6I4', 26, 36
local FIRST_RESERVED_ID = 4100000000
local YEAR_MS = 366 * 86400000

if clock.past_deadline then return { clock.redis_now } end

-- The loop reads these for every call, and a local is the quickest to read.
local KEYS, ceil, pack, unpack_struct = KEYS, math.ceil, struct.pack, struct.unpack
local now, redis_now, min_ttl_ms = clock.now, clock.redis_now, clock.min_ttl_ms
local fetched, unsaved, new_expiries = string_buffer.fetched, string_buffer.unsaved, string_buffer.new_expiries
-- As in charge-id.lua. One id serves every key, since none can start afresh twice in a batch of takes.
local new_charge_id = clock.redis_now_us % 4000000000

-- By rule: the values and new expiries that wait until a call's last rule has room too.
local held_values, held_expiries

local reply, size = { pack('<dd', redis_now, now), nil }, 1
local first_key, offset = 1, clock.after_times
while first_key <= #KEYS do
  local call_count, key_count, cost, costs, run_rules, note, texts_size, texts_offset =
    unpack_struct(RUN, ARGV[1], offset)
  local rule_count = key_count - 1
  if rule_count > 1 and not held_values then held_values, held_expiries = {}, {} end
  -- The rule in hand, and its bytes if it is a call's only one: then the next call need not read and check it again.
  local kind, limit, window_ms, capacity, lone_rule

  for _ = 1, call_count do
    local rules, control, before_states = run_rules, fetched[first_key + rule_count], size
    if control then
      before_states = size + 1
      reply[before_states], rules = require('limiter.plans').for_packed(control, rules, RULE, texts_offset, now)
    end

    -- The rules are charged in turn. Once one has no room, they are gone through again, only to be read.
    -- A `break` leaves the call to the general code, with nothing written.
    local allowed, done = true, 0
    while rules and done < rule_count do
      if rules ~= lone_rule then
        kind, limit, window_ms, capacity = unpack_struct(RULE, rules, done * RULE_SIZE + 1)
        if capacity < 0 or limit == 0 then capacity = limit end
        if costs ~= '' then cost = unpack_struct(COST, costs, done * COST_SIZE + 1) end
        local is_usual = cost > 0 and cost <= capacity and (kind ~= 'b' or capacity * window_ms <= limit * YEAR_MS)
        lone_rule = is_usual and rule_count == 1 and rules
        if not is_usual then break end
      end
      local key = KEYS[first_key + done]
      local stored = unsaved[key] or fetched[first_key + done]

      -- The state as of now. A value that is too short is left to the general code, where it fails only its own call.
      -- Only a bucket has `credit`, and only a quota the bytes of its `previous` total.
      local expiry, used, charge_id, start, finish, credit, previous = 0, 0, nil, nil, nil, nil, nil
      if kind == 'b' then
        if stored then
          if #stored < BUCKET_SIZE then break end
          local at, old_window_ms
          expiry, at, used, credit, old_window_ms, charge_id = unpack_struct(BUCKET, stored)
          local progress = (now - at) * limit + credit
          if at > now -- The clock has stepped back.
            or old_window_ms ~= window_ms or used > 2 * capacity -- It was charged under very different limits.
            or charge_id >= FIRST_RESERVED_ID -- It has reservations.
            or progress > 2 ^ 52 -- A double is not exact enough.
          then break end
          credit = progress % window_ms
          used = used - (progress - credit) / window_ms
        end
        if used <= 0 then used, credit, charge_id = 0, 0, new_charge_id end
      elseif kind ~= 'q' then
        if stored then
          if #stored < WINDOW_SIZE then break end
          expiry, start, used, charge_id = unpack_struct(WINDOW, stored)
          if start > now then break end
        end
        if not stored or now >= start + window_ms then
          start, used, charge_id = kind == 'a' and now - now % window_ms or now, 0, new_charge_id
        end
        finish = start + window_ms
      else
        -- Only the general code begins a period.
        if not stored or #stored < CALENDAR_SIZE then break end
        expiry, start, finish, used, charge_id = unpack_struct(CALENDAR, stored)
        if start > now or now >= finish then break end
        if #stored >= PREVIOUS_END and unpack_struct('<I4', stored, CALENDAR_SIZE + 1) == charge_id then
          previous = stored:sub(CALENDAR_SIZE + 1, PREVIOUS_END)
        end
      end

      if allowed and used + cost <= capacity then
        used = used + cost
        local needed_ms = finish and finish - now or (used * window_ms - credit) / limit
        -- A quota's key outlives its period.
        if kind == 'q' then needed_ms = needed_ms + window_ms end
        -- As in strings.lua.
        local needed_until, new_expiry = redis_now + (needed_ms > min_ttl_ms and needed_ms or min_ttl_ms), nil
        if needed_until > expiry * 1000 then
          expiry = ceil(needed_until / 1000)
          new_expiry = expiry
        end

        local value = credit and pack(BUCKET, expiry, now, used, credit, window_ms, charge_id)
          or kind == 'q' and pack(CALENDAR, expiry, start, finish, used, charge_id)
          or pack(WINDOW, expiry, start, used, charge_id)
        done = done + 1
        reply[before_states + done] = value
        if previous then value = value .. previous end
        if note ~= '' then value = value .. value:sub(5) .. note .. '\0' end

        if done < rule_count then
          held_values[done], held_expiries[done] = value, new_expiry
        else
          unsaved[key] = value
          if new_expiry then new_expiries[key] = new_expiry end
          if rule_count > 1 then
            for i = 1, done - 1 do
              key = KEYS[first_key + i - 1]
              unsaved[key], new_expiries[key] = held_values[i], held_expiries[i] or new_expiries[key]
            end
          end
        end
      elseif allowed and done > 0 then
        allowed, done = false, 0
      else
        allowed = false
        -- Under longer limits, the key must be kept for longer.
        local needed_ms = finish and finish - now or (used * window_ms - credit) / limit
        if used > 0 and redis_now + (needed_ms > min_ttl_ms and needed_ms or min_ttl_ms) > expiry * 1000 then break end

        local state = credit and pack(BUCKET, REFUSED, now, used, credit, window_ms, charge_id)
          or kind == 'q' and pack(CALENDAR, REFUSED, start, finish, used, charge_id)
          or pack(WINDOW, REFUSED, start, used, charge_id)
        -- A refusal must be noted if it came with another plan or other limits than the last take: see notes.lua.
        local last = previous and PREVIOUS_END or #state
        if stored and (note ~= '' or #stored > last) then
          local is_current = stored:sub(last + 1, 2 * last - 4) == stored:sub(5, last)
          if note ~= (is_current and stored:match('^%Z*', 2 * last - 3) or '') then break end
        end
        done = done + 1
        reply[before_states + done] = state
      end
    end

    if done == rule_count then
      size = before_states + rule_count
    else
      size = size + 1
      reply[size] = require('limiter.take-packed').answer(RUN, COST, RULE, offset, first_key)
    end
    first_key = first_key + key_count
  end
  offset = texts_offset + texts_size
end

string_buffer:save()
return table.concat(reply, '', 1, size)
