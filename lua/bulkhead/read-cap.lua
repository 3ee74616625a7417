-- Reads an adaptive cap, and changes nothing.
--
-- Keys   the cap: see cap.lua
-- Reply  the cap before any bounds

local batch = require('lib.batch')
local caps = require('bulkhead.cap')

local function read_cap(keys, _, _, now)
  return { caps.learned_limit(caps.load(keys[1], now)) }
end

return batch.run(read_cap)
