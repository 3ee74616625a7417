-- The frame of every script: many calls, one reading of the clock, one deadline.
--
-- KEYS     the keys of every call, in call order
-- ARGV[1]  deadline, in Redis time: from then on the callers may have been answered without Redis
-- ARGV[2]  the injected clock's time, or '' to decide on Redis's own
-- ARGV[3]  JSON array of four entries for each run of calls that differ only in their keys:
--          how many calls, the keys of each, their arguments, and their spec (settings that many calls share)
--          or minus the index of an earlier entry that holds it
-- ARGV[4]  the namespace's channel
--
-- Reply    redis_now alone if the deadline had passed; nothing was changed
--          else redis_now, now, and for each call: a count and that many values, or -1 and an error's text
--          or Redis's own error, if it is out of memory; nothing was changed

local KEYS, redis_call = KEYS, redis.call
local time = redis_call('TIME')
local redis_now = time[1] * 1000 + math.floor(time[2] / 1000)
local deadline = tonumber(ARGV[1])
local injected_now = tonumber(ARGV[2])
local channel = ARGV[4]

-- Calls handle(first_key, key_count, spec, args, now, reply, size) for each call. It appends whole numbers and
-- strings to `reply`, which has `size` entries, and returns the new size. This form allocates nothing for a call.
-- Redis rolls nothing back, so a handler reads and checks everything before its first write.
local function run_calls(handle)
  if redis_now >= deadline then return { redis_now } end

  local now, runs, pcall = injected_now or redis_now, cjson.decode(ARGV[3]), pcall
  -- The nils reserve room: a table that grows is rebuilt each time it doubles.
  local reply, size, first_key = { redis_now, now, unpack(KEYS, -math.min(2 * #KEYS, 500), 0) }, 2, 1
  for i = 1, #runs, 4 do
    local key_count, args, spec = runs[i + 1], runs[i + 2], runs[i + 3]
    if type(spec) == 'number' and spec < 0 then spec = runs[-spec] end
    for _ = 1, runs[i] do
      local head = size + 1
      reply[head] = -1
      local ok, result = pcall(handle, first_key, key_count, spec, args, now, reply, head)
      if ok then
        reply[head], size = result - head, result
      else
        local message = type(result) == 'table' and result.err or tostring(result)
        -- Redis refuses memory only to a script that has written nothing, so stopping here leaves no call half done.
        if string.find(message, 'OOM command not allowed', 1, true) then error(result, 0) end
        reply[head + 1], size = message, head + 1
      end
      first_key = first_key + key_count
    end
  end
  reply[size + 1] = nil
  return reply
end

-- The plain form: handle(keys, spec, args, now) returns a list of whole numbers and strings, with no nil.
local function run_batch(handle)
  return run_calls(function(first_key, key_count, spec, args, now, reply, size)
    local values = handle({ unpack(KEYS, first_key, first_key + key_count - 1) }, spec, args, now)
    local count = #values
    for i = 1, count do reply[size + i] = values[i] end
    return size + count
  end)
end
