-- The frame of every script but those of packed.lua: many calls, one reading of the clock, one deadline.
--
-- KEYS     the keys of every call, in call order
-- ARGV[2]  JSON array of four entries for each run of calls that differ only in their keys:
--          how many calls, the keys of each, their arguments, and their spec (settings that many calls share)
--          or minus the index of an earlier entry that holds it
-- ARGV[1]  two times of six bytes each, the namespace's channel, and a byte for its length. The times are:
--          the deadline, in Redis time: from then on the callers may have been answered without Redis
--          the injected clock's time, or -1 to decide on Redis's own
--
-- Reply    redis_now alone if the deadline had passed; nothing was changed
--          else redis_now, now, and for each call: a count and that many values, or a list of values, or an error's
--          text; then Redis's error, if a message could not be published
--          or Redis's own error, if it is out of memory; nothing was changed

--#include lib/clock

-- Set by lib/publish.
local publish_error

-- The text of an error that fails only its own call.
local function call_error(raised)
  local message = type(raised) == 'table' and raised.err or tostring(raised)
  -- Redis refuses memory only to a script that has written nothing, so stopping here leaves no call half done.
  if string.find(message, 'OOM command not allowed', 1, true) then error(raised, 0) end
  return message
end

-- The calls, keys of each, arguments and spec of one run in ARGV[2].
local function read_run(runs, run)
  local spec = runs[4 * run]
  if type(spec) == 'number' and spec < 0 then spec = runs[-spec] end
  return runs[4 * run - 3], runs[4 * run - 2], runs[4 * run - 1], spec
end

-- Calls handle(keys, spec, args, now) for each call. It returns a list of whole numbers and strings, with no nil.
-- Redis rolls nothing back, so a handler reads and checks everything before its first write.
local function run_batch(handle)
  if redis_now >= deadline then return { redis_now } end

  local now, runs, pcall, unpack = injected_now or redis_now, cjson.decode(ARGV[2]), pcall, unpack
  local reply, size, last_key = { redis_now, now }, 2, 0
  for run = 1, #runs / 4 do
    local call_count, key_count, args, spec = read_run(runs, run)
    for _ = 1, call_count do
      local ok, values = pcall(handle, { unpack(KEYS, last_key + 1, last_key + key_count) }, spec, args, now)
      last_key, size = last_key + key_count, size + 1
      if ok then
        local count = #values
        reply[size] = count
        for j = 1, count do reply[size + j] = values[j] end
        size = size + count
      else
        reply[size] = call_error(values)
      end
    end
  end
  reply[size + 1] = publish_error
  return reply
end
