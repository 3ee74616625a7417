-- A note says which plan and limits a subject's last take came with. It is stored with the usage, so that operators see
-- the subject as the application does. No decision reads it. A charge writes it: see strings.lua and sliding-log.lua.

local clock = require('lib.clock')
local strings = require('limiter.strings')

-- A bucket or a quota may have `extra_size` more bytes. They start with its charge id, which also ends the value.
local function size_of(packed, algorithm)
  local size = algorithm.size
  local has_extra = algorithm.extra_size and packed:sub(size + 1, size + 4) == packed:sub(size - 3, size)
  return has_extra and size + algorithm.extra_size or size
end

-- The note of a state: '' if it has none, and nothing if its key is missing. Then the stored bytes before the note.
local function read(state, rule)
  local algorithm = state.algorithm
  if rule.algorithm == 'sliding-log' then
    local entry = state.last_entry
    if entry then return entry:match('^%Z*', algorithm.size + 1), entry:sub(1, algorithm.size) end
    return
  end
  local packed = strings.get(state.key)
  if not packed then return end
  if #packed == algorithm.size then return '', packed end
  local size = size_of(packed, algorithm)
  local is_current = packed:sub(size + 1, 2 * size - 4) == packed:sub(5, size)
  return is_current and packed:match('^%Z*', 2 * size - 3) or '', packed:sub(1, size)
end

-- For a take that charges nothing: a subject that is refused after a move to a lower plan must be shown on that plan.
local function update(state, rule)
  local stored, value = read(state, rule)
  local note = rule.note or ''
  if not stored or stored == note then return end
  if rule.algorithm ~= 'sliding-log' then return strings.set(state.key, value, note) end
  -- The key is deleted if this is its only entry.
  local ttl_ms = redis.call('PTTL', state.key)
  redis.call('LTRIM', state.key, 0, -2)
  redis.call('RPUSH', state.key, value .. note .. '\0')
  redis.call('PEXPIRE', state.key, clock.ttl_ms(math.max(ttl_ms, 1)))
end

return { read = read, update = update }
