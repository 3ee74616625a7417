-- Reads and writes the string keys of a batch by name. A call sees what the calls before it have set.

local string_buffer = require('limiter.string-buffer')

local KEYS, fetched, unsaved = KEYS, string_buffer.fetched, string_buffer.unsaved

local fetched_by_key = {}
for i = 1, #KEYS do
  if fetched[i] then fetched_by_key[KEYS[i]] = fetched[i] end
end

local function get(key)
  return unsaved[key] or fetched_by_key[key]
end

-- `value` starts with what extend_expiry returned.
local function set(key, value, plan)
  unsaved[key] = plan and string_buffer.with_plan(value, plan) or value
end

-- Keeps a value as it is for `ms` more: after a change of limits, it may be needed for longer than its key would live.
local function keep(state, ms)
  local expiry = string_buffer.extend_expiry(state.key, state.expiry, ms)
  if expiry ~= state.expiry then set(state.key, struct.pack('<I4', expiry) .. get(state.key):sub(5)) end
end

return { get = get, set = set, keep = keep, extend_expiry = string_buffer.extend_expiry }
