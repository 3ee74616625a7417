-- Runs many calls in one run of a script, with one reading of the clock and one deadline.
--
-- KEYS     the keys of every call, in call order
-- ARGV[1]  two times of six bytes each, the namespace's channel, and a byte for its length. The times are:
--          the deadline, in Redis time: from then on the callers may have been answered without Redis
--          the injected clock's time, or -1 to decide on Redis's own
-- ARGV[2]  a JSON array, with four entries for each run of calls that differ only in their keys:
--          how many calls, how many keys each has, their arguments, and their spec (settings that many calls share)
--          or minus the index of an earlier entry that holds it
--
-- Reply    redis_now alone if the deadline had passed; nothing was changed
--          or Redis's own error, if it is out of memory; nothing was changed
--          or redis_now, now, and for each call: a count and that many values, or the text of its error.
--          Then Redis's error, if a message could not be published
--
-- The busiest scripts take their calls as bytes instead: see packed.lua.

local clock = require('lib.clock')

-- `publish_error` is Redis's error, if a message could not be published.
local batch = { publish = nil, publish_error = nil, call_error = nil, run = nil }

-- Tells every client of the namespace, or only the one with id `client`. Messages are hints: an ACL may refuse
-- the channel, and that must not fail a change already made.
function batch.publish(message, client)
  local channel = ARGV[1]:sub(-1 - ARGV[1]:byte(-1), -2)
  local result = redis.pcall('PUBLISH', client and (channel .. ':' .. client) or channel, cjson.encode(message))
  if type(result) == 'table' then batch.publish_error = result.err end
end

-- The text of an error that fails only its own call.
function batch.call_error(raised)
  local message = type(raised) == 'table' and raised.err or tostring(raised)
  -- Redis refuses memory only to a script that has written nothing, so stopping here leaves no call half done.
  if string.find(message, 'OOM command not allowed', 1, true) then error(raised, 0) end
  return message
end

-- Calls handle(keys, spec, args, now) for each call. It returns a list of whole numbers and strings, with no nil.
-- Redis rolls nothing back, so a handler reads and checks everything before its first write.
function batch.run(handle)
  if clock.past_deadline then return { clock.redis_now } end

  local KEYS, pcall, unpack = KEYS, pcall, unpack
  local now, runs = clock.now, cjson.decode(ARGV[2])
  local reply, size, last_key = { clock.redis_now, now }, 2, 0
  for run = 1, #runs, 4 do
    local call_count, key_count, args, spec = unpack(runs, run, run + 3)
    if type(spec) == 'number' and spec < 0 then spec = runs[-spec] end

    for _ = 1, call_count do
      local ok, values = pcall(handle, { unpack(KEYS, last_key + 1, last_key + key_count) }, spec, args, now)
      last_key, size = last_key + key_count, size + 1
      if ok then
        local count = #values
        reply[size] = count
        for i = 1, count do reply[size + i] = values[i] end
        size = size + count
      else
        reply[size] = batch.call_error(values)
      end
    end
  end
  reply[size + 1] = batch.publish_error
  return reply
end

return batch
