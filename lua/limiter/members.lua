-- The list of a subject's members, which lets a reset of the subject find their keys.

local clock = require('lib.clock')
local ttl = require('limiter.ttl')

-- Each call removes up to this many members whose keys have expired.
local MAX_REMOVED = 16

-- Lists a member whose keys live for `ms` more.
local function add(members_key, member, ms)
  redis.call('ZADD', members_key, 'GT', clock.redis_now + clock.ttl_ms(ms), member)
  local lapsed = math.min(redis.call('ZCOUNT', members_key, '-inf', clock.redis_now), MAX_REMOVED)
  if lapsed > 0 then redis.call('ZREMRANGEBYRANK', members_key, 0, lapsed - 1) end
  ttl.keep_at_least(members_key, ms)
end

return { add = add }
