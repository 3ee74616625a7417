-- What a token bucket stores while reservations hold it in debt: a charge id from a range of its own, and its pace.

local charge_ids = require('limiter.charge-id')

local RESERVED_IDS = 100000000

-- Follows the bucket's value: its charge id again, and the limit and capacity that its slots were worked out with.
local PACE, PACE_SIZE = '<I4I4I4', 12

local function new_id()
  return charge_ids.FIRST_RESERVED + charge_ids.new() % RESERVED_IDS
end

local function pack_pace(charge_id, rule)
  return struct.pack(PACE, charge_id, rule.limit, rule.capacity)
end

-- The limit and capacity after a value of `size` bytes. Both are 0 if what is there is not of this charge id.
local function read_pace(packed, size, charge_id)
  if #packed < size + PACE_SIZE then return 0, 0 end
  local pace_id, limit, capacity = struct.unpack(PACE, packed, size + 1)
  if pace_id ~= charge_id then return 0, 0 end
  return limit, capacity
end

return {
  -- The most that a bucket can store as missing.
  MAX_USED = 2 ^ 32 - 1,
  new_id = new_id,
  pack_pace = pack_pace,
  read_pace = read_pace,
}
