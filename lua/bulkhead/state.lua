-- One bulkhead's stored state. Every script takes these keys, in this order:
--
--   holders  hash        permit id -> when it was granted
--   queue    sorted set  permit id, by order of arrival
--   leases   sorted set  permit id of every holder and waiter, by when it counts as dead
--   longest  string      the longest leaseMs in use, since replicas may declare different ones
--   revoked  sorted set  permit id, by when its tombstone lapses
--
-- A permit id is '<replica id>-<serial>'.

--#include lib/publish

-- Even, so that pairs stay together, and well inside what unpack can return.
local CHUNK = 2000

-- Runs a command that takes any number of values, and returns the sum of its replies.
local function call_with(command, key, values)
  local sum = 0
  for first = 1, #values, CHUNK do
    sum = sum + redis.call(command, key, unpack(values, first, math.min(first + CHUNK - 1, #values)))
  end
  return sum
end

local function open(keys)
  return {
    holders = keys[1], queue = keys[2], leases = keys[3], longest = keys[4], revoked = keys[5],
    active = redis.call('HLEN', keys[1]),
    queued = redis.call('ZCARD', keys[2]),
  }
end

local function is_empty(bulkhead)
  return bulkhead.active + bulkhead.queued == 0
end

-- A waiter may have been promoted a moment before it gave up, so ids leave holders and queue alike.
local function remove(bulkhead, ids)
  bulkhead.active = bulkhead.active - call_with('HDEL', bulkhead.holders, ids)
  if bulkhead.queued > 0 then bulkhead.queued = bulkhead.queued - call_with('ZREM', bulkhead.queue, ids) end
  call_with('ZREM', bulkhead.leases, ids)
end

local function reap(bulkhead, now)
  remove(bulkhead, redis.call('ZRANGEBYSCORE', bulkhead.leases, '-inf', now))
end

local function replica_of(id)
  return string.match(id, '^[^-]*')
end

-- Has each id's replica ask what became of it. A message can arrive late, so it never grants anything itself.
local function wake(name, ids)
  local by_replica = {}
  for _, id in ipairs(ids) do
    local replica = replica_of(id)
    by_replica[replica] = by_replica[replica] or {}
    table.insert(by_replica[replica], id)
  end
  for replica, its_ids in pairs(by_replica) do publish({ type = 'bulkhead', name = name, ids = its_ids }, replica) end
end
