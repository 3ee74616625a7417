-- The frame of the scripts that decide their usual call in a straight line, with no JSON, no pcall and no table of its
-- own. Any other call is left to the general code at the end of the same run. So are the later calls on its first key,
-- which keeps the calls on each key in order.
--
-- KEYS, ARGV  as in batch.lua. ARGV[1] is read only if a call is left. Between its times and its channel, ARGV[2] has
--             for each run of calls: a byte for their number, a byte for the keys of each, and the script's own bytes
--
-- Reply       { redis_now } if the deadline had passed; nothing was changed
--             else one string: redis_now and now as doubles; the script's own bytes for each call; and if any calls
--             were left, a JSON list of each one's values or error, then Redis's error if a message was not published

--#include lib/clock

local now, runs = injected_now or redis_now, ARGV[2]
local reply, size = { pack('<dd', redis_now, now), nil }, 1
-- If any calls are left: the index of each one's first key, in order, and `true` under that key.
local left
