-- Expiry for the keys that are not strings: logs, members and gaps. strings.lua has that of the strings.

local clock = require('lib.clock')

-- Makes sure that the key lives for `ms` more.
local function keep_at_least(key, ms)
  if redis.call('PTTL', key) < ms then redis.call('PEXPIRE', key, clock.ttl_ms(ms)) end
end

return { keep_at_least = keep_at_least }
