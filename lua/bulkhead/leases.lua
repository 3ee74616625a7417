-- Writing to a bulkhead, and the leases that free the places of replicas that have died.

--#include bulkhead/state

-- The most leases that one call reaps or shortens, and the most waiters it promotes. The next call carries on.
local MAX_SWEEP = 1000

-- The arguments of the next ZADD, and of a ZREM. Every call of a batch reuses them, since growing a table is slow.
local writes, removals = {}, {}

local function put(bulkhead, member, score)
  local size = bulkhead.unsaved + 2
  writes[size - 1], writes[size] = text(score), member
  bulkhead.unsaved, bulkhead.changed = size, true
end

local function save(bulkhead)
  if bulkhead.unsaved > 0 then redis.call('ZADD', bulkhead.key, unpack(writes, 1, bulkhead.unsaved)) end
  bulkhead.unsaved = 0
end

local function put_lease(bulkhead, id)
  put(bulkhead, lease_of(id), bulkhead.lease_end)
end

-- Whatever shelf they are on: a waiter may have been promoted a moment before it gave up.
local function remove(key, ids)
  for i = 1, #ids do removals[2 * i - 1], removals[2 * i] = ids[i], lease_of(ids[i]) end
  redis.call('ZREM', key, unpack(removals, 1, 2 * #ids))
end

-- Returns whether anyone was dead.
local function reap(key, now)
  local dead = first_between(key, LEASES, LEASES + now, MAX_SWEEP)
  for i, lease in ipairs(dead) do dead[i] = id_of(lease) end
  if #dead > 0 then remove(key, dead) end
  return #dead > 0
end

-- Returns each id's shelf, or false. It never creates a lease, but one that has run out can be extended until it is
-- reaped: nobody has its place yet.
local function renew(bulkhead, ids)
  local shelves = redis.call('ZMSCORE', bulkhead.key, unpack(ids))
  for i, id in ipairs(ids) do
    shelves[i] = shelf_of(shelves[i])
    if shelves[i] == HOLDERS or shelves[i] == QUEUE then put_lease(bulkhead, id) end
  end
  save(bulkhead)
  return shelves
end

-- `size` is the number of members. Besides `longest`, that is two a holder or waiter, and one a tombstone.
local function count(bulkhead, size)
  bulkhead.active = count_on(bulkhead.key, HOLDERS)
  local rest = size - 1 - 2 * bulkhead.active
  bulkhead.queued = rest > 0 and count_on(bulkhead.key, QUEUE) or 0
  bulkhead.has_tombstones = rest > 2 * bulkhead.queued
end

-- Removes the dead, and shortens the leases that a clock stepping back has lengthened.
local function sweep(bulkhead, now)
  local key, latest = bulkhead.key, now + bulkhead.longest_ms
  if bulkhead.has_tombstones then redis.call('ZREMRANGEBYSCORE', key, text(REVOKED), text(REVOKED + now)) end
  if count_between(key, LEASES + now + 1, LEASES + latest) == bulkhead.active + bulkhead.queued then return end

  for _, lease in ipairs(first_between(key, LEASES + latest + 1, LEASES + SHELF - 1, MAX_SWEEP)) do
    put(bulkhead, lease, LEASES + latest)
  end
  save(bulkhead)
  if reap(key, now) then count(bulkhead, redis.call('ZCARD', key)) end
end

-- Only `longest` comes before the leases.
local function ms_to_next_expiry(bulkhead, now)
  return redis.call('ZRANGE', bulkhead.key, '1', '1', 'WITHSCORES')[2] - LEASES - now
end
