--#include lib/batch

-- Tells every client of the namespace, or only the one with id `client`. Messages are hints: an ACL may refuse
-- the channel, and that must not fail a change already made.
local function publish(message, client)
  redis.pcall('PUBLISH', client and (channel .. ':' .. client) or channel, cjson.encode(message))
end
