-- Charge ids. A take is told the id of the state that it charged, and its refund applies only while the state still
-- has that id. So a refund never reaches a later window, or a bucket that has been full since.

local clock = require('lib.clock')

-- A bucket whose debt is held by reservations has an id from this one up, which `new` never reaches.
-- It keeps such an id until it is full again.
local FIRST_RESERVED, RESERVED_IDS = 4100000000, 100000000

-- Starts from the microsecond, so ids do not repeat for an hour. They fit 32 bits.
local last_id = clock.redis_now_us % 4000000000

local function new(is_reserved)
  last_id = last_id + 1
  return is_reserved and FIRST_RESERVED + last_id % RESERVED_IDS or last_id
end

return { new = new, RESERVED = true, FIRST_RESERVED = FIRST_RESERVED }
