-- Reads and writes the string keys of a batch by name. A call sees what the calls before it have set.

local clock = require('lib.clock')
local string_buffer = require('limiter.string-buffer')

local KEYS, fetched, unsaved = KEYS, string_buffer.fetched, string_buffer.unsaved
local redis_now, min_ttl_ms = clock.redis_now, clock.min_ttl_ms

-- The most usage that a bucket or a fixed window can store.
local MAX_USED = 2 ^ 32 - 1

local fetched_by_key = {}
for i = 1, #KEYS do
  if fetched[i] then fetched_by_key[KEYS[i]] = fetched[i] end
end

local function get(key)
  return unsaved[key] or fetched_by_key[key]
end

-- The expiry to write with a value that is needed for `ms` more. `expiry` is the one its key has, or 0.
-- It only ever moves later, and is rounded up to a whole second, which the writes to a busy key then share.
local function extend_expiry(key, expiry, ms)
  local needed_until = redis_now + (ms > min_ttl_ms and ms or min_ttl_ms)
  if needed_until > expiry * 1000 then
    expiry = math.ceil(needed_until / 1000)
    string_buffer.new_expiries[key] = expiry
  end
  return expiry
end

-- `value` starts with what extend_expiry returned. The note of its charge, if any, goes after it. A later write without
-- a note may leave those bytes in place, so a note comes with a copy of the state, and is out of date if they differ.
local function set(key, value, note)
  unsaved[key] = note and value .. value:sub(5) .. note .. '\0' or value
end

-- Keeps a value as it is for `ms` more: after a change of limits, it may be needed for longer than its key would live.
local function keep(state, ms)
  local expiry = extend_expiry(state.key, state.expiry, ms)
  if expiry ~= state.expiry then set(state.key, struct.pack('<I4', expiry) .. get(state.key):sub(5)) end
end

local function delete(key)
  redis.call('DEL', key)
  unsaved[key], fetched_by_key[key] = nil, nil
end

return { get = get, set = set, delete = delete, keep = keep, extend_expiry = extend_expiry, MAX_USED = MAX_USED }
