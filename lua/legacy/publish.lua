--#include lib/batch

-- Tells every client of the namespace, or only the one with id `client`. Messages are hints: an ACL may refuse
-- the channel, and that must not fail a change already made.
local function publish(message, client)
  local channel = ARGV[1]:sub(-1 - ARGV[1]:byte(-1), -2)
  local result = redis.pcall('PUBLISH', client and (channel .. ':' .. client) or channel, cjson.encode(message))
  if type(result) == 'table' then publish_error = result.err end
end
