-- The frame of every script: many calls, one reading of the clock, one deadline.
--
-- KEYS     the keys of every call, in call order
-- ARGV[1]  deadline, in Redis time: from then on the callers may have been answered without Redis
-- ARGV[2]  the injected clock's time, or '' to decide on Redis's own
-- ARGV[3]  JSON array of specs: settings that many calls share
-- ARGV[4]  JSON array of three entries a call: index of its spec, number of its keys, its arguments
-- ARGV[5]  the namespace's channel
--
-- Reply    redis_now alone if the deadline had passed; nothing was changed
--          else redis_now, now, and for each call: a count and that many values, or -1 and an error's text

local time = redis.call('TIME')
local redis_now = time[1] * 1000 + math.floor(time[2] / 1000)
local deadline = tonumber(ARGV[1])
local injected_now = tonumber(ARGV[2])
local channel = ARGV[5]

-- Calls handle(keys, spec, args, now) for each call. It returns a list of whole numbers and strings, with no nil.
-- Redis rolls nothing back, so a handler reads and checks everything before its first write.
local function run_batch(handle)
  if redis_now >= deadline then return { redis_now } end

  local now = injected_now or redis_now
  local specs, calls = cjson.decode(ARGV[3]), cjson.decode(ARGV[4])
  local reply, size, last_key = { redis_now, now }, 2, 0
  local KEYS, pcall, unpack = KEYS, pcall, unpack
  for i = 1, #calls, 3 do
    local first_key = last_key + 1
    last_key = last_key + calls[i + 1]
    local ok, values = pcall(handle, { unpack(KEYS, first_key, last_key) }, specs[calls[i]], calls[i + 2], now)
    if ok then
      local count = #values
      reply[size + 1] = count
      for j = 1, count do reply[size + 1 + j] = values[j] end
      size = size + 1 + count
    else
      reply[size + 1], reply[size + 2] = -1, type(values) == 'table' and values.err or tostring(values)
      size = size + 2
    end
  end
  return reply
end
