-- The busiest scripts take their calls as bytes, and decide the usual call in a straight line: with no JSON, no pcall
-- and no table of its own. They require this module only for any other call, which they hand to the general code.
--
-- KEYS     the keys of every call, in call order
-- ARGV[1]  as in batch.lua, with the calls between the times and the channel. Each run of calls that differ only in
--          their keys has a byte for how many calls, a byte for how many keys each has, and the script's own bytes
--
-- Reply    { redis_now } if the deadline had passed; nothing was changed
--          or one string: redis_now and now as doubles, and then an answer for each call.
--          The usual call's answer is the script's own bytes, which never start with GENERAL.
--          Any other is GENERAL and two texts, each ending in a zero byte: the call's values (or the text of its error)
--          in JSON, and Redis's error if a message could not be published

local batch = require('lib.batch')
local clock = require('lib.clock')

local GENERAL = -1

-- Decides one call as batch.run would, and returns its answer.
local function answer(handle, keys, spec, args)
  local ok, result = pcall(handle, keys, spec, args, clock.now)
  -- JSON has no infinity, and that too must fail only its own call.
  if ok then ok, result = pcall(cjson.encode, result) end
  local json = ok and result or cjson.encode(batch.call_error(result))
  return struct.pack('<i4ss', GENERAL, json, batch.publish_error or '')
end

return { answer = answer }
