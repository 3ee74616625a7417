--#include lib/ttl

local function keep_at_least(key, ms)
  if redis_call('PTTL', key) < ms then redis_call('PEXPIRE', key, ttl_ms(ms)) end
end
