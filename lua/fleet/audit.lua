-- How audit records are stored. The keys are described in audit-begin.lua.

local ID_DIGITS = 14
-- A log that has no order holds at most this many records, the newest.
local MOST_UNORDERED = 10000

local function index_entry(policy, id)
  return policy .. ':' .. string.format('%0' .. ID_DIGITS .. '.0f', id)
end

local function id_of(entry)
  return tonumber(entry:sub(-ID_DIGITS))
end

local function write(audit_key, id, policy, record)
  redis.call('HSET', audit_key, id, policy .. ' ' .. record)
end

-- Returns the policy and the record, or nothing.
local function read(audit_key, id)
  local stored = redis.call('HGET', audit_key, id)
  if not stored then return end
  local space = stored:find(' ', 1, true)
  return stored:sub(1, space - 1), stored:sub(space + 1)
end

-- The id up to which the records are in audit-order. `last` is the newest id.
local function last_ordered(audit_key, order_key, last)
  local ordered = redis.call('EXISTS', order_key) == 1 and tonumber(redis.call('HGET', audit_key, 'ordered')) or 0
  return math.max(ordered, last - MOST_UNORDERED)
end

return { index_entry = index_entry, id_of = id_of, write = write, read = read, last_ordered = last_ordered }
