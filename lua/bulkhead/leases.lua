-- Leases, which free the places of replicas that have died.

--#include bulkhead/state
--#include lib/ttl

local function set_leases(bulkhead, ids, expires_at)
  -- Formatted once: Redis would otherwise do it for every id.
  local score, entries = string.format('%d', expires_at), {}
  for i = 1, #ids do entries[2 * i - 1], entries[2 * i] = score, ids[i] end
  call_with('ZADD', bulkhead.leases, entries)
end

-- Never creates a lease. One that has run out can still be extended until it is reaped: nobody has its place yet.
local function extend_leases(bulkhead, ids, expires_at)
  if #ids == 0 then return end
  local known = {}
  for i, lease in ipairs(redis.call('ZMSCORE', bulkhead.leases, unpack(ids))) do
    if lease then known[#known + 1] = ids[i] end
  end
  set_leases(bulkhead, known, expires_at)
end

-- Sees to it that everyone has a lease ending by `latest`, even if the key was evicted or the clock stepped back.
local function repair_leases(bulkhead, latest)
  if redis.call('EXISTS', bulkhead.leases) == 1 then
    set_leases(bulkhead, redis.call('ZRANGEBYSCORE', bulkhead.leases, latest + 1, '+inf'), latest)
  else
    set_leases(bulkhead, redis.call('HKEYS', bulkhead.holders), latest)
    set_leases(bulkhead, redis.call('ZRANGE', bulkhead.queue, 0, -1), latest)
  end
end

local function ms_to_next_expiry(bulkhead, now)
  return redis.call('ZRANGE', bulkhead.leases, 0, 0, 'WITHSCORES')[2] - now
end

-- The keys last as long as any lease can, and an idle bulkhead has none.
local function expire_keys(bulkhead, longest_ms)
  if is_empty(bulkhead) then
    redis.call('DEL', bulkhead.leases, bulkhead.longest)
    return
  end
  local ttl = ttl_ms(longest_ms)
  redis.call('SET', bulkhead.longest, longest_ms, 'PX', ttl)
  redis.call('PEXPIRE', bulkhead.leases, ttl)
  redis.call('PEXPIRE', bulkhead.holders, ttl)
  if bulkhead.queued > 0 then redis.call('PEXPIRE', bulkhead.queue, ttl) end
end
