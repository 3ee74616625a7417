-- Adds a subject to its breaker's index of circuits that are not closed, or removes it.
--
-- Keys   open (in lexical order, for paging), open-expiry (by when each subject's record expires, for counting)
-- Args   member (the encoded subject), ttlMs (its record's, or -1 for none; absent to remove the subject)
-- Reply  1 if the subject was added or removed, else 0

local batch = require('lib.batch')
local clock = require('lib.clock')

-- Each call also removes up to this many entries whose records have expired.
local REAP_LIMIT = 20

local function remove(keys, member)
  redis.call('ZREM', keys[2], member)
  return redis.call('ZREM', keys[1], member)
end

local function add(keys, member, ttl)
  redis.call('ZADD', keys[2], ttl < 0 and '+inf' or clock.redis_now + ttl, member)
  return redis.call('ZADD', keys[1], 0, member)
end

local function expire_with_last_record(keys)
  local last = redis.call('ZRANGE', keys[2], -1, -1, 'WITHSCORES')[2]
  if not last then return end
  for _, key in ipairs(keys) do
    if last == 'inf' then
      redis.call('PERSIST', key)
    else
      redis.call('PEXPIRE', key, math.max(1, last - clock.redis_now))
    end
  end
end

return batch.run(function(keys, _, args)
  local changed = args.ttlMs and add(keys, args.member, args.ttlMs) or remove(keys, args.member)
  for _, member in ipairs(redis.call('ZRANGEBYSCORE', keys[2], '-inf', clock.redis_now, 'LIMIT', 0, REAP_LIMIT)) do
    remove(keys, member)
  end
  expire_with_last_record(keys)
  return { changed }
end)
