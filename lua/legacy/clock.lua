-- One reading of Redis's clock for the whole script, and the two times that every script is sent. See batch.lua.

local KEYS, redis_call, pack, unpack_struct = KEYS, redis.call, struct.pack, struct.unpack
local time = redis_call('TIME')
local seconds, microseconds = time[1] + 0, time[2] + 0
local redis_now = seconds * 1000 + (microseconds - microseconds % 1000) / 1000
-- `after_times` is where ARGV[1] goes on.
local deadline, injected_now, after_times = unpack_struct('<i6i6', ARGV[1])
if injected_now < 0 then injected_now = nil end
