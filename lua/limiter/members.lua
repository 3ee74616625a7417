--#include limiter/keep

-- Lists a member for as long as its keys live, so that a reset of the subject can find them.
local function index_member(members_key, member, ms)
  redis_call('ZADD', members_key, 'GT', redis_now + ttl_ms(ms), member)
  local lapsed = math.min(redis_call('ZCOUNT', members_key, '-inf', redis_now), 16)
  if lapsed > 0 then redis_call('ZREMRANGEBYRANK', members_key, 0, lapsed - 1) end
  keep_at_least(members_key, ms)
end
