-- The string keys of a batch. They are all read with one command, and each is written once, by `save`.
-- A value starts with the second at which its key expires, so most writes need not touch the TTL.

local clock = require('lib.clock')

local redis_now, min_ttl_ms = clock.redis_now, clock.min_ttl_ms

-- By key: the values to be written, and the expiries that have moved.
local unsaved, new_expiries = {}, {}

-- Whether a key with this expiry lives for `ms` more.
local function lasts(expiry, ms)
  return redis_now + (ms > min_ttl_ms and ms or min_ttl_ms) <= expiry * 1000
end

-- The expiry to write with a value that is needed for `ms` more. `expiry` is the one its key has, or 0.
-- It only ever moves later, and is rounded up to a whole second, which the writes to a busy key then share.
local function extend_expiry(key, expiry, ms)
  local needed = redis_now + (ms > min_ttl_ms and ms or min_ttl_ms)
  if needed > expiry * 1000 then
    expiry = (needed + -needed % 1000) / 1000
    new_expiries[key] = expiry
  end
  return expiry
end

-- A value with the plan of its charge after it. A later write without a plan may leave these bytes in place, so the
-- plan comes with a copy of the state: it is out of date if the two differ.
local function with_plan(value, plan)
  return value .. value:sub(5) .. plan .. '\0'
end

-- Writes what the batch has changed. A script that sets strings calls this last.
local function save()
  local call, last_expiry, expiry_text = redis.call, nil, nil
  for key, value in next, unsaved do
    local expiry = new_expiries[key]
    if expiry then
      -- Redis is slow to turn a number into text.
      if expiry ~= last_expiry then last_expiry, expiry_text = expiry, string.format('%d000', expiry) end
      call('SET', key, value, 'PXAT', expiry_text)
    else
      call('SETRANGE', key, '0', value)
    end
  end
end

return {
  -- What each of KEYS held when the script began, by its index, or false.
  fetched = redis.call('MGET', unpack(KEYS)),
  unsaved = unsaved,
  lasts = lasts,
  extend_expiry = extend_expiry,
  with_plan = with_plan,
  save = save,
}
